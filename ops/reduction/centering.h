// Subtracting a mean without the error of rounding it. If an offset is large, that error can exceed the spread.
#pragma once

#include "lazuli/graph/rewrite.h"

namespace lazuli {

/// The name of the node that `recognize_centering` gives. Its first two inputs are x and the mean.
inline constexpr const char* kCentered = "centered";

/// (x - rough_mean) - error, where `error` is what the exact mean exceeds `rough_mean` by. In exact arithmetic that is
/// 0, so it gets no gradient.
TensorRef centered(const TensorRef& x, const TensorRef& rough_mean, const TensorRef& error);

/// For a `sub` that is x - mean(x) along any axes: the same, corrected by the mean of those differences. Else not
/// valid.
TensorRef recognize_centering(const Rewrite& in);

}  // namespace lazuli
