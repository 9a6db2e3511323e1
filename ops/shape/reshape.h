// The same elements in another arrangement. These take any type.
#pragma once

#include <cstdint>
#include <vector>

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// One size may be -1, for what the others leave.
TensorRef reshape(const Arg& x, const Shape& given);
/// Axis i of the result is axis `axes[i]` of x.
TensorRef transpose(const Arg& x, const std::vector<int64_t>& axes);

/// Inputs: x.
class Reshape final : public DeviceOperation {
 public:
  explicit Reshape(const Shape& shape);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  Shape shape_;
};

/// Inputs: x.
class Transpose : public DeviceOperation {
 public:
  explicit Transpose(const std::vector<int64_t>& axes);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;
  const std::vector<int64_t>& axes() const { return axes_; }

 protected:
  Transpose(std::string name, const std::vector<int64_t>& axes);

 private:
  std::vector<int64_t> axes_;
};

}  // namespace lazuli
