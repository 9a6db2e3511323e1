#pragma once

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// NumPy's matmul, for rank 2 and up: [..., m, k] times [..., k, n], with the leading axes broadcast. Integers
/// wrap around, and are much slower than floats.
TensorRef matmul(const Arg& a, const Arg& b);

/// Inputs: a, b.
class Matmul final : public DeviceOperation {
 public:
  Matmul() : DeviceOperation("Matmul", Attributes()) {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;
};

/// Inputs: a, b, and the gradient of their matmul. Gives the gradient of a if `which` is 0, or of b if it is 1. Of that
/// input it reads only the shape.
class MatmulBackward final : public DeviceOperation {
 public:
  explicit MatmulBackward(int which);
  int which() const { return which_; }
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  int which_;
};

}  // namespace lazuli
