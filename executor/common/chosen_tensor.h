// What --head and --loss share: the tensor that they start from, and the inputs that they add.
#pragma once

#include <cstdint>
#include <string>

#include "lazuli/lazuli.h"

namespace lazuli::executor {

/// The floats that `flag` has named, or if `name` is empty the graph's only output. Those of 16 bits are cast to f32.
absl::StatusOr<TensorRef> choose_floats(const Graph& graph, const std::string& name, const char* flag);

TensorRef with_axis_last(const TensorRef& x, int64_t axis);

/// Adds an input that is to have `type`, whose sizes may be expressions.
TensorRef add_input_like(Graph graph, const std::string& name, const TensorType& type);

}  // namespace lazuli::executor
