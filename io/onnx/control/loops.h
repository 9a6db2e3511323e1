// The ways in which ONNX's Loop becomes part of the graph. Its inputs are the most steps, a condition, and the initial
// state. Its body takes the step's number, the condition and the state, and gives the next condition, the next state,
// and outputs that are stacked.
#pragma once

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {

/// As a scan. It refuses state whose sizes change, and sizes that depend on the step.
std::vector<Value> loop_as_scan(In in);

/// As a copy of the body for each step, which needs their number to be known.
std::vector<Value> unrolled_loop(In in);

/// PyTorch writes an embedding bag as a loop over slices of different lengths. This gives the same with a scatter, or
/// nothing for any other loop.
std::optional<std::vector<Value>> loop_as_embedding_bag(In in);

/// A value that a step of a scan gives, in the type and the sizes of the state that it replaces.
TensorRef as_next_state(const Value& next, const Value& current);

}  // namespace lazuli::onnx_import
