// Picking elements of each sample by index, such as the logits of the legal moves.
#pragma once

#include <cstdint>

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// For `x` [batch, n] and `indices` [batch, k], x[b, indices[b, k]], or `fill` for -1. A fill of -inf masks logits.
TensorRef take(const Arg& x, const Arg& indices, double fill = 0);

/// Inputs: x, indices.
class Take final : public DeviceOperation {
 public:
  explicit Take(double fill = 0);
  double fill() const { return fill_; }
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  double fill_;
};

/// Inputs: the gradient of what was taken, indices. Gives the gradient of x, which has `size` elements a sample.
class TakeBackward final : public DeviceOperation {
 public:
  explicit TakeBackward(int64_t size);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  int64_t size_;
};

}  // namespace lazuli
