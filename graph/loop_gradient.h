// The gradient of a loop is a loop over the same steps in the other direction, which is backpropagation through time.
//
//   forward                           backward
//   a state                           a state, which starts as the gradient of the final one
//   a slice of x                      a stack, which is the gradient of x
//   a stack                           a slice of its gradient
//   an invariant, such as a weight    a sum over the steps
//
// Where the backward body needs a value of the forward one, the forward loop gets one more stack for it. Only
// elementwise values are computed again instead.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "lazuli/graph/backward_sweep.h"

namespace lazuli {

/// Given the gradients of some results of the loop that has this `end`, returns parts of the gradients of the nodes
/// that it reads and `outer` wants.
absl::StatusOr<std::vector<std::pair<int, TensorRef>>> add_backward_loop(GraphData& graph, int end,
                                                                         const std::map<int, TensorRef>& of_results,
                                                                         const BackwardSweep::Plan& outer);

}  // namespace lazuli
