// Reductions over one or more axes. Reducing the batch gives an unbatched tensor. All but `mean` take
// integers, whose sums wrap around, and `max` and `min` also bools.
#pragma once

#include <cstdint>
#include <vector>

#include "lazuli/device/device_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// With `keepdims`, the reduced axes stay, with size 1.
TensorRef sum(const Arg& x, const std::vector<int64_t>& axes, bool keepdims = false);
TensorRef mean(const Arg& x, const std::vector<int64_t>& axes, bool keepdims = false);
/// In these two, ties share the gradient evenly.
TensorRef max(const Arg& x, const std::vector<int64_t>& axes, bool keepdims = false);
TensorRef min(const Arg& x, const std::vector<int64_t>& axes, bool keepdims = false);

enum class ReduceKind : uint8_t { kSum, kMean, kMax };

/// sum, mean or max, by its kind.
TensorRef add_reduce(ReduceKind kind, const Arg& x, const std::vector<int64_t>& axes, bool keepdims);

/// Inputs: x.
class Reduce final : public DeviceOperation {
 public:
  Reduce(ReduceKind kind, const std::vector<int64_t>& axes, bool keepdims = false);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

  ReduceKind kind() const { return kind_; }
  const std::vector<int64_t>& axes() const { return axes_; }
  bool keepdims() const { return keepdims_; }

 private:
  ReduceKind kind_;
  std::vector<int64_t> axes_;
  bool keepdims_;
};

}  // namespace lazuli
