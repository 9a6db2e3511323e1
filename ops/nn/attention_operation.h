#pragma once

#include "lazuli/device/device_operation.h"

namespace lazuli {

/// Attention as one operation; attention.h has its meaning. Inputs: q, k, v, and optionally a mask.
class Attention final : public DeviceOperation {
 public:
  explicit Attention(bool causal) : DeviceOperation("Attention", Attributes{{"causal", causal}}), causal_(causal) {}

  bool causal() const { return causal_; }
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  bool causal_;
};

}  // namespace lazuli
