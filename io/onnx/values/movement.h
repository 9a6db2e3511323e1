// Operations that rearrange the elements of a Value without changing them. They are constant-folded on known values,
// and add nodes otherwise. Their names are participles, such as `reshaped`, to set them apart from the graph's
// builders.
#pragma once

#include <span>

#include "lazuli/io/onnx/values/value.h"

namespace lazuli::onnx_import {

Value reshaped(const Value& x, const Shape& shape);
/// Axis i of the result is axis axes[i] of x.
Value transposed(const Value& x, const Sizes& axes);
/// ONNX's Expand. The result has the shape to which both x and `shape` broadcast.
Value expanded(const Value& x, const Shape& shape);

/// The `count` elements start, start + step, ... along `axis`. The caller ensures that they are in range.
Value sliced(const Value& x, int axis, Dim start, Dim count, int64_t step = 1);
/// The elements at the vector `indices` along `axis`. The caller ensures that they are in range.
Value index_selected(const Value& x, int axis, const Value& indices);
/// Splits x along `axis`. The lengths, which may be free, have to add up to the size of that axis.
std::vector<Value> split_into(const Value& x, int axis, const Sizes& lengths);
/// Parts that are empty along `axis` are ignored.
Value concatenated(std::span<const Value> parts, int axis);
/// Pads x with the scalar `fill`. `before` and `after` have a width for each axis, which may be free but not negative.
Value padded(const Value& x, const Sizes& before, const Sizes& after, const Value& fill);

/// Reshapes a vector to [n, 1, ..., 1], so that it runs along `axis` when it is broadcast with a tensor of `rank`.
Value along_axis(const Value& vector, int axis, int rank);
/// The size of the axis that flattening the axes [begin, end) gives.
Dim flattened_size(const Shape& shape, int begin, int end);

/// Whether x is a list of no more elements than a shape or its padding has.
bool is_short_list(const Value& x);

/// One element of such a list, or a scalar itself. It is known if the list was joined from a known part there.
Value element_of(const Value& list, int64_t position);

/// x with its axis `from` at `to`. Both count from the front.
Value moved(const Value& x, int from, int to);

}  // namespace lazuli::onnx_import
