// Lets the readers of a slice, transpose, reshape or broadcast read its source through other strides, and the readers
// of a constant hold it in their formula. The copy itself stays until remove-dead-kernels finds that nothing reads it.
//
//     map [batch, 3]                    map [batch, 3]
//       %1 = "x"@2                        %1 = "x"@2
//     map [batch, 3]           =>       map [batch, 3]
//       v0 = exp(%1)                      v0 = exp("x"@2)
//       "y" = v0                          "y" = v0
//
// A reader keeps the copy if no strides lead to the same elements of the source, if it would read weights out of
// order for every sample, or if it is a transpose that a check needs anyway.
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

void forward_copies(Plan& plan, const Limits& limits);

}  // namespace lazuli
