// Heuristics that judge from a tensor's values whether it was learnt, or was constructed by a formula or by hand.
#pragma once

#include "lazuli/io/onnx/model/model.h"

namespace lazuli::onnx_import {

/// Whether it has at least one axis, and at most one that is longer than 1.
bool is_vector(const Array& values);
/// Whether it has the extreme values with which an additive attention mask hides a score.
bool looks_like_mask(const Array& values);
/// Whether it is square, with exact zeros and no negative values, as an adjacency matrix or a triangular mask is.
bool looks_like_adjacency(const Array& values);
/// Whether it lies within [-1, 1] and reaches exactly 1, as a table of sines and cosines does.
bool looks_like_sines(const Array& values);
/// Whether a matrix or a kernel has a pattern that neither training nor random initialisation produces: few distinct
/// values, many zeros, symmetry, rows that sum to 1, or rows that are sinusoids. A tensor of one repeated value does
/// not count, because weights are often initialised that way.
bool looks_constructed(const Array& values);

}  // namespace lazuli::onnx_import
