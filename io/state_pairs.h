// Turning the pairs of inputs and outputs by which a model passes its memory from run to run into state.
#pragma once

#include <absl/status/statusor.h>

#include <string_view>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// A copy of `graph` in which the input `input` is state (see Graph::set_state), whose next value is the output
/// `output`. That is no output any more. A `*` in both names stands for the same text, so "past_key_values.*" and
/// "present.*" pair all the caches of an exported decoder.
absl::StatusOr<Graph> with_state(const Graph& graph, std::string_view input, std::string_view output);

}  // namespace lazuli
