// The same elements in other places. Known ones move at once; for others these add nodes.
#pragma once

#include <span>

#include "lazuli/io/onnx/values/value.h"

namespace lazuli::onnx_import {

Value reshaped(const Value& x, const Shape& shape);
Value transposed(const Value& x, const Sizes& axes);
/// x broadcast with `shape`.
Value expanded(const Value& x, const Shape& shape);
/// `count` elements along `axis`, which are all in range.
Value sliced(const Value& x, int axis, int64_t start, int64_t count, int64_t step = 1);
/// The elements at `places` along `axis`, which are all in range.
Value index_selected(const Value& x, int axis, std::span<const int64_t> places);
/// Parts of these lengths, which have to make up the axis.
std::vector<Value> split_into(const Value& x, int axis, const Sizes& lengths);
Value concatenated(std::span<const Value> parts, int axis);
/// x within a border of the scalar `fill`. Each axis has a width before and after it, none of them negative.
Value padded(const Value& x, const Sizes& before, const Sizes& after, const Value& fill);

/// A list as a tensor of `rank` that runs along `axis`.
Value along_axis(const Value& list, int axis, int rank);
/// The size of axes [begin, end) as one. It may be the batch, if the others have size 1.
int64_t flattened_size(const Shape& shape, int begin, int end);

}  // namespace lazuli::onnx_import
