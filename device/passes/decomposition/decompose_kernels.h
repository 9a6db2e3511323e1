// Replaces each matmul and sparse kernel that the back end lacks with kernels that every back end has. For a back end
// that takes matmuls only in the form of a BLAS, it brings them into that form (see gemm_form.h).
//
//     matmul [batch, 6, 4]              reduce [batch, 6, 4]
//       v0 = matmul("x", "w")    =>       v0 = mul("x", "w")
//       "y" = v0                          "y" = sum(v0)
//
// SpMM and SDDMM become a gather and a reduce, and a transposed SpMM becomes a scatter. Row kernels are not handled
// here: the Recorder writes them as reductions where it must, as it does for rows along any axis but the last.
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

void decompose_kernels(Plan& plan, const Limits& limits);

}  // namespace lazuli
