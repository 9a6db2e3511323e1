// Gives one domain to maps over weights that hand each other whole tensors in order, so that they can be fused. Their
// domains differ where one of them reads a repeated tensor, as the limit on a weight plus its factoriser does.
//
//     map [6, 4]                        map [2, 3, 4]
//       v0 = sub("w", "g")                v0 = sub("w", "g")
//       %1 = v0                 =>        %1 = v0
//     map [2, 12]                       map [2, 3, 4]
//       v0 = add(%1, "f")                 v0 = add(%1, "f")
//       "y" = v0                          "y" = v0
//
// Axes are only split. Maps whose domains cannot be split into the same one stay as they are.
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

void align_domains(Plan& plan);

}  // namespace lazuli
