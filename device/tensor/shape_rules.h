// The pieces that operations write their shape rules with.
#pragma once

#include <absl/status/statusor.h>

#include <bitset>
#include <span>

#include "lazuli/device/tensor/shape.h"

namespace lazuli {

absl::Status check_rank(const Shape& shape);

/// Checks a shape in a graph: sizes that are free or from 0, kMaxRank and kMaxElements.
absl::Status check_graph_shape(const Shape& shape);
/// Checks a shape that kernels work on: no free size but kBatch in front, positive sizes, kMaxRank and kMaxElements.
absl::Status check_shape(const Shape& shape);

/// Checks the shape of stored values: no kBatch, sizes from 0, and kMaxElements.
absl::Status check_concrete_shape(const Shape& shape);

/// `axis` counted from the front, where a negative one counts from the end.
absl::StatusOr<int> resolve_axis(int64_t axis, const Shape& shape);

/// The same for an axis that must not be the batch in front.
absl::StatusOr<int> resolve_sample_axis(int64_t axis, const Shape& shape);

/// Which axes a list names. None may stand twice.
using AxisSet = std::bitset<kMaxRank>;
absl::StatusOr<AxisSet> resolve_axes(std::span<const int64_t> axes, const Shape& shape);

/// resolve_axis for an axis that is known to be in range.
inline int from_front(int64_t axis, const Shape& shape) {
  return static_cast<int>(axis < 0 ? axis + shape.rank() : axis);
}

/// NumPy's broadcast, in which a batch in front has to stay there. A free size matches only itself and 1.
absl::StatusOr<Shape> broadcast(const Shape& a, const Shape& b);

/// The distance in elements between neighbours along each axis of a row-major tensor.
Sizes dense_strides(const Shape& shape);

/// The size of the last axis; 1 for a scalar.
inline int64_t last_size(const Shape& shape) { return shape.rank() == 0 ? 1 : shape.sizes().back(); }

/// A copy of `shape` in which the size at `axis` is replaced, inserted or removed.
Shape with_size(const Shape& shape, int axis, Dim size);
Shape with_axis(const Shape& shape, int axis, Dim size);
Shape without_axis(const Shape& shape, int axis);

}  // namespace lazuli
