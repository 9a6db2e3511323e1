// What a tensor's values show about whether it was learnt, or made by a formula or by hand.
#pragma once

#include "lazuli/io/onnx/model/model.h"

namespace lazuli::onnx_import {

/// Whether at most one axis is longer than 1.
bool is_vector(const Array& values);
/// Whether it has values that would hide a score.
bool looks_like_mask(const Array& values);
/// Whether it is a square with exact zeros and no negative values, as a graph's adjacency matrix or a triangle is.
bool looks_like_adjacency(const Array& values);
/// Whether it reaches exactly 1 and goes no further, as a table of sines and cosines does.
bool looks_like_sines(const Array& values);
/// Whether a matrix or a kernel has a pattern that neither training nor a random start leaves: few distinct values,
/// many zeros, symmetry, rows that sum to 1, or rows that are waves. A uniform one is a usual start, and has none.
bool looks_constructed(const Array& values);

}  // namespace lazuli::onnx_import
