// Sizes that depend on the data.
#pragma once

#include <string_view>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// A new free dimension, whose size in each run is the value of `count`, which is one integer from 0. The run computes
/// that first, and then plans the rest for it. Without a name, it is called count1, count2 and so on.
Dim size_from(const Arg& count, std::string_view name = "");

}  // namespace lazuli
