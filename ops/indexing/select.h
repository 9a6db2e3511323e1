// Choosing one of several runs of values for each sample, as output buckets do.
#pragma once

#include <cstdint>

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// For `x` [batch, buckets * m] and `index` [batch], each sample's index-th run of m values, or zeros for -1.
/// An unbatched `x` [buckets * m] serves every sample.
TensorRef select(const Arg& x, const Arg& index, int64_t buckets);

/// Inputs: x, index.
class Select final : public DeviceOperation {
 public:
  explicit Select(int64_t buckets);
  int64_t buckets() const { return buckets_; }
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  int64_t buckets_;
};

/// Inputs: the selection's gradient [batch, m], index. Gives the gradient of x, summed over the batch unless x is
/// `batched`.
class SelectBackprop final : public DeviceOperation {
 public:
  explicit SelectBackprop(int64_t buckets, bool batched = true);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  int64_t buckets_;
  bool batched_;
};

}  // namespace lazuli
