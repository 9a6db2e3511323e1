#pragma once

#include <cstdint>

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// The first half of the last axis times its second half.
TensorRef pairwise_mul(const Arg& x);

/// Inputs: x.
class PairwiseMul final : public DeviceOperation {
 public:
  PairwiseMul() : DeviceOperation("PairwiseMul", Attributes()) {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;
};

/// Inputs: x, and a tensor that holds the product's gradient from `offset` along its last axis. That axis may be wider,
/// as it is when the product went into a concat. Gives the gradient of x.
class PairwiseMulBackward final : public DeviceOperation {
 public:
  explicit PairwiseMulBackward(int64_t offset = 0);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  int64_t offset_;
};

}  // namespace lazuli
