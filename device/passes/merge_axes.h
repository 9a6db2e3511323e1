// Merges neighbouring axes of a kernel that every view walks as one, so that back ends get few and long loops. It comes
// after the fusion passes, which compare domains.
//
//     map [batch, 3, 4]                 map [batch*12]
//       v0 = exp("x")          =>         v0 = exp("x")
//       "y" = v0                          "y" = v0
//
// The row of a row kernel stays apart, and so do the axes of a kernel in which each axis has a meaning of its own.
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

void merge_axes(Plan& plan);

}  // namespace lazuli
