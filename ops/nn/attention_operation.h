// Attention as one operation, and the two operations that train it on a device with attention kernels. attention.h has
// its meaning, and compiler/passes/decompose_attention.h says which of them a program runs.
#pragma once

#include <vector>

#include "lazuli/device/device_operation.h"
#include "lazuli/device/kernel/attention.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// Inputs: q, k, v, and optionally a mask. Its node has no gradient rule, so the compiler replaces one that is
/// differentiated.
class Attention final : public DeviceOperation {
 public:
  explicit Attention(const AttentionSettings& settings);

  const AttentionSettings& settings() const { return settings_; }
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

  /// The kernels that would compute it and its gradients, for asking a back end whether it takes them.
  Kernel forward_kernel(Operands inputs) const;
  Kernel backward_kernel(Operands inputs) const;

 private:
  AttentionSettings settings_;
};

/// Inputs: those of Attention. Results: its result y, and the statistics that AttentionBackward needs.
class AttentionForward final : public TupleOperation {
 public:
  explicit AttentionForward(const AttentionSettings& settings);

  absl::StatusOr<TensorTypes> result_types(Operands inputs) const override;
  void emit_results(Recorder& recorder, Operands inputs, Operands outputs) const override;

 private:
  AttentionSettings settings_;
};

/// Inputs: those of Attention, and then y, the statistics and the gradient by y. Results: the gradients by q, k and v,
/// each with the leading axes of y.
class AttentionBackward final : public TupleOperation {
 public:
  explicit AttentionBackward(const AttentionSettings& settings);

  absl::StatusOr<TensorTypes> result_types(Operands inputs) const override;
  void emit_results(Recorder& recorder, Operands inputs, Operands outputs) const override;

 private:
  AttentionSettings settings_;
};

/// Attention as an AttentionForward, whose gradient is an AttentionBackward. That gives the first derivatives by q, k
/// and v. Asking for any other is an error.
TensorRef differentiable_attention(const std::vector<TensorRef>& inputs, const AttentionSettings& settings);

}  // namespace lazuli
