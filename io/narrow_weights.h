// Storing a model's matrices in 16 or 8 bits.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/parameters.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// A copy of `graph` that starts from the values of `parameters`, with its f32 weights of two or more axes rounded to
/// `dtype`, which is kF16, kBf16 or kI8. All that reads them still computes in f32. It is an error if a weight is too
/// large, or if there is none.
///
/// With kI8, a weight NAME becomes a frozen matrix of that name and NAME.scales, as dequantize_blocks takes them.
absl::StatusOr<Graph> with_narrow_weights(const Graph& graph, const Parameters& parameters, DType dtype);

}  // namespace lazuli
