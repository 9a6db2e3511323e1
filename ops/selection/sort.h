// Sorting along an axis, of any type. Equal elements keep their order, and NaN counts as the largest.
#pragma once

#include <optional>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// The i32 positions of the elements in their order. With a `count`, only that many of the first.
TensorRef argsort(const Arg& x, int64_t axis = -1, bool descending = false, std::optional<Dim> count = std::nullopt);

struct Sorted {
  /// The gradient passes through these.
  TensorRef values;
  TensorRef indices;
};

Sorted sort(const Arg& x, int64_t axis = -1, bool descending = false);

/// The k largest, from the largest on, or else the k smallest.
Sorted top_k(const Arg& x, Dim k, int64_t axis = -1, bool largest = true);

}  // namespace lazuli
