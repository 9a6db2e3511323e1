// Conditions, as loops and branches read them.
#pragma once

#include <string>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// An i32 scalar that is 1 or 0, from one element of any type.
TensorRef is_true(const Arg& condition);

/// `x`, but a run that needs it fails with `message` if the i32 scalar `failed` is not 0.
TensorRef unless(const TensorRef& failed, const std::string& message, const TensorRef& x);

}  // namespace lazuli
