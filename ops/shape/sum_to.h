// The reverse of broadcasting. Each is the other's gradient.
#pragma once

#include "lazuli/device/device_operation.h"
#include "lazuli/ops/shape/broadcast.h"

namespace lazuli {

/// `x` summed over the axes along which a tensor of `shape` would be broadcast to it.
TensorRef sum_to(const TensorRef& x, const Shape& shape);

/// Inputs: x.
class Broadcast final : public DeviceOperation {
 public:
  explicit Broadcast(const Shape& shape)
      : DeviceOperation("Broadcast", Attributes{{"", shape.sizes()}}), shape_(shape) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  Shape shape_;
};

/// Inputs: x.
class SumTo final : public DeviceOperation {
 public:
  explicit SumTo(const Shape& shape) : DeviceOperation("SumTo", Attributes{{"", shape.sizes()}}), shape_(shape) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  Shape shape_;
};

}  // namespace lazuli
