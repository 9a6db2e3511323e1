// Lets an SpMM add its layer's bias while the sums are in registers, if a map that does just that is all that reads
// them. The activation's gradient can then read the SpMM's result, so the biased sums are not stored a second time.
//
//     spmm [batch, 8, 64]                 spmm [batch, 8, 64]
//       %3 = spmm("i", "w")                 %4 = spmm("i", "w", "b")
//     map [batch, 64]            =>
//       v0 = add(%3, "b")
//       %4 = v0
//
// Where several SpMMs add up in one tensor, the last gets the bias.
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// It does nothing unless the back end declares Limits::adds_bias_to_spmm.
void fuse_sparse_bias(Plan& plan, const Limits& limits);

}  // namespace lazuli
