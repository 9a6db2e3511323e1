// The same elements in another arrangement. The batch stays the first axis. These take i32 tensors too.
#pragma once

#include <cstdint>
#include <vector>

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// `shape` starts with kBatch exactly if x's does.
TensorRef reshape(const Arg& x, const Shape& shape);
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

 protected:
  Transpose(std::string name, const std::vector<int64_t>& axes);

 private:
  std::vector<int64_t> axes_;
};

}  // namespace lazuli
