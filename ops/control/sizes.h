// The nodes behind size_from() and cond(), which files and the compiler know.
#pragma once

#include "lazuli/graph/composite.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// Each costs a run a wait for the device, and perhaps a plan.
inline constexpr int kMaxMeasurements = 1024;

/// `count` as a scalar, which is also the size of a new free dimension.
TensorRef measure(const Arg& count, std::string_view name);

/// `then` at the sizes that make `condition` positive, and else `otherwise`. The other is not computed, nor are its
/// shapes checked. The two have one type and rank, but may differ in their sizes.
TensorRef choose(Dim condition, const Arg& then, const Arg& otherwise);

/// Inputs: then, otherwise. Giving the free dimensions their sizes replaces it with one of them.
class Choice final : public Composite {
 public:
  explicit Choice(Dim condition) : condition_(condition) {}
  Dim condition() const { return condition_; }

  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  TensorRef decompose(const Decomposition& node) const override { return node[condition_.size() > 0 ? 0 : 1]; }

 private:
  Dim condition_;
};

/// 1 if `size` is positive, and else 0.
inline Dim is_positive(Dim size) { return min(max(size, 0), 1); }

}  // namespace lazuli
