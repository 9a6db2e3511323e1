// ONNX compares sizes when a model runs, whereas the graph wants to see that they agree when it is built. Two free
// sizes may be equal and yet be written differently: `length` and `min(length, 512)`, or the lengths of two inputs.
// These functions give such sizes one spelling, and add nodes with which each run checks it.
#pragma once

#include "lazuli/io/onnx/values/value.h"

namespace lazuli::onnx_import {

/// Of two sizes that have to be equal, the one to go on with.
Dim simpler_of(Dim a, Dim b);
/// x with that size. If both sizes are numbers, x stays as it is, and whatever needs them equal reports the error.
Value with_equal_size(const Value& x, int axis, Dim size);

/// The shape to which both broadcast.
Shape common_shape(const Shape& a, const Shape& b);
/// x as a tensor that the graph's operations broadcast to `common`, which is a result of common_shape. Its last `kept`
/// axes are not broadcast, and are not part of `common`.
TensorRef broadcastable(const Value& x, const Shape& common, int kept = 0);

}  // namespace lazuli::onnx_import
