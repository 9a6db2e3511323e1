// SpMM: a sparse matrix, given as the indices of each row's entries, times a dense one.
#pragma once

#include <cstdint>

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// For `indices` [batch, k] and `weights` [n, m], the sum over k of weights[indices], of shape [batch, m].
/// An index of -1 is absent, and repeats add up.
TensorRef sparse_matmul(const Arg& indices, const Arg& weights);
/// With each row of `weights` scaled by its slot of `values` [batch, k].
TensorRef sparse_matmul(const Arg& indices, const Arg& weights, const Arg& values);

/// Inputs: indices, weights, and optionally values.
class SparseMatmul final : public DeviceOperation {
 public:
  /// If it is `stacked`, the indices and the result have an axis of several products after the batch.
  explicit SparseMatmul(bool stacked = false)
      : DeviceOperation("SparseMatmul", Attributes{{"stacked", stacked}}), stacked_(stacked) {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  bool stacked_;
};

/// The transposed SpMM. Inputs: indices, the gradient of the SpMM's result, and optionally values. Gives the gradient
/// of the weights, which have `rows` rows.
class SparseMatmulBackward final : public DeviceOperation {
 public:
  explicit SparseMatmulBackward(int64_t rows);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  int64_t rows_;
};

/// SDDMM. Inputs: indices, weights, and x [batch, m]. Gives the dot product of x with each indexed row of the weights.
/// If x is the gradient of an SpMM's result, this is the gradient of the SpMM's values.
class SampledMatmul final : public DeviceOperation {
 public:
  SampledMatmul() : DeviceOperation("SampledMatmul", Attributes()) {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;
};

}  // namespace lazuli
