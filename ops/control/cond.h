// Branches. Both functions are called once, and build their branch with the ordinary operations.
#pragma once

#include <functional>

#include "lazuli/ops/control/scan.h"

namespace lazuli {

using Branch = std::function<Tensors()>;

/// The results of `then` if the one element of `condition` is not 0, and else those of `otherwise`. A run computes only
/// the branch that it takes. The results agree in their types and ranks. Within a loop, their sizes have to agree too.
Tensors cond(const Arg& condition, const Branch& then, const Branch& otherwise);

/// The same by whether a size is positive, as `length - 1` is for more than one token.
Tensors cond(const Graph& graph, Dim condition, const Branch& then, const Branch& otherwise,
             Caller caller = Caller::current());

}  // namespace lazuli
