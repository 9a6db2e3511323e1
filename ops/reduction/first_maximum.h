// Finding the first of equal maxima, which argmax and max pooling share.
#pragma once

#include <vector>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// Places are counted in floats, since only floats can be reduced. So an f32 can choose among no more than this.
inline constexpr int64_t kMaxPlaces = int64_t{1} << 24;

/// 0, -1, -2 and so on along `axes`, in row-major order. It has x's type, and size 1 on the other axes.
TensorRef precedence(const TensorRef& x, const std::vector<int64_t>& axes);

/// The highest of `precedence` where x is `maximum`, or NaN. The result and `maximum` keep `axes`, with size 1.
TensorRef precedence_of_maximum(const TensorRef& x, const TensorRef& maximum, const TensorRef& precedence,
                                const std::vector<int64_t>& axes);

}  // namespace lazuli
