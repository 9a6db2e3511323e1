// Lets attention write its result, and its gradients, where a transpose would copy them. That is how a transformer
// joins its heads. The matmul that follows cannot read through such a copy, since it walks the heads and their width as
// one axis.
//
//     attention [batch, 4, 9, 9, 8, 8]          attention [batch, 4, 9, 9, 8, 8]
//       %1, %2 = attention("q", "k", "v")   =>    "y", %2 = attention("q", "k", "v")
//     map [batch, 9, 4, 8]
//       "y" = %1
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

void write_through_transposes(Plan& plan, const Limits& limits);

}  // namespace lazuli
