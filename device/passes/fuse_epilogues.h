// Makes a map the epilogue of a matmul or a convolution, if it is the first kernel to read that result and reads it
// point by point. The back end then applies it while the sums are still in cache.
//
//     matmul [batch, 6, 4]              matmul [batch, 6, 4]
//       v0 = matmul("x", "w")             v0 = matmul("x", "w")
//       %3 = v0                =>         v1 = add(v0, "b")
//     map [batch, 4]                      %3 = v0
//       v0 = add(%3, "b")                 "y" = v1
//       "y" = v0
//
// There is no epilogue on a sum over the batch, on a matmul in the form of a BLAS, on the gradients of a convolution,
// or where either kernel uses f64.
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

void fuse_epilogues(Plan& plan, const Limits& limits);

}  // namespace lazuli
