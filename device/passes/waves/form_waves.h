// Sorts the kernels into waves, for a device on which a launch is costly. The kernels of a wave are independent, so one
// launch can run them side by side. Light kernels that pass a sample on to each other form a chain within a wave, which
// is a tiled phase, and so the tensors between them need no memory.
//
//     phase 1                           phase 1, wave 1
//       matmul [batch, 90, 90]            matmul [batch, 90, 90]
//         %1 = matmul("x", "v")             %1 = matmul("x", "v")
//       row [batch, 90]                   matmul [batch, 90, 90]
//         %2 = softmax(%1)        =>        "z" = matmul("x", "w")
//       reduce [batch, 90]              phase 2, wave 2, in tiles of samples
//         "y" = sum(%2)                   row [batch, 90]
//       matmul [batch, 90, 90]              %2 = softmax(%1)
//         "z" = matmul("x", "w")          reduce [batch, 90]
//                                           "y" = sum(%2)
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// It does nothing unless the back end declares Limits::runs_waves.
void form_waves(Plan& plan, const Limits& limits);

}  // namespace lazuli
