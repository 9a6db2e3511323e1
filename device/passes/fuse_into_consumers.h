// Moves each map or row kernel into the first kernel that reads its output, if that is a map, row or reduce kernel over
// the same domain and reads the output point by point. This is producer-consumer fusion.
//
//     map [batch, 6]                    reduce [batch, 6]
//       v0 = exp("x")                     v0 = exp("x")
//       %1 = v0                =>         "y" = sum(v0)
//     reduce [batch, 6]
//       "y" = sum(%1)
//
// A fused map keeps the producer's output, which remove-dead-kernels drops if no other kernel reads it. A reduce kernel
// has only one output, so it takes no producer that is needed elsewhere.
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

void fuse_into_consumers(Plan& plan, const Limits& limits);

}  // namespace lazuli
