// Finding the first of equal maxima, which argmax and max pooling share. It takes two max reductions. The first finds
// the maximum. Each element also has a "precedence", which is minus its position, and the second reduction picks the
// highest precedence among the elements that equal the maximum.
#pragma once

#include <vector>

#include "lazuli/ops/reduction/reduce.h"

namespace lazuli {

/// Precedences are floats, which every back end can reduce. An f32 counts exactly up to this many positions.
inline constexpr int64_t kMaxRankedPositions = int64_t{1} << 24;

/// 0, -1, -2 and so on along `axes`, in row-major order. It has x's type, or f32 for integers, and size 1 on the other
/// axes.
TensorRef precedence(const TensorRef& x, const std::vector<int64_t>& axes);

/// Reduces `precedence` over `axes` to its highest value among the elements of x that equal `maximum` or are NaN. Both
/// the result and `maximum` keep `axes`, with size 1.
TensorRef precedence_of_maximum(const TensorRef& x, const TensorRef& maximum, const TensorRef& precedence,
                                const std::vector<int64_t>& axes);

/// Inputs: x, and a precedence that only the gradient reads.
class FirstMaximum final : public DeviceOperation {
 public:
  explicit FirstMaximum(const std::vector<int64_t>& axes);

  const std::vector<int64_t>& axes() const { return maximum_.axes(); }
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  Reduce maximum_;
};

/// The maximum over `axes`, which stay with size 1. Of equal maxima, the one with the highest `precedence` gets the
/// whole gradient. That is precedence(x, axes), with -inf for the padding if it `has_padding`.
TensorRef first_maximum(const TensorRef& x, const TensorRef& precedence, const std::vector<int64_t>& axes,
                        bool has_padding = false);

}  // namespace lazuli
