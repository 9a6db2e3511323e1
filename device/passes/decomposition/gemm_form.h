// Bringing a matmul kernel into the form of lz_gemm, which is what a BLAS takes: a stack of C [m, n] = A [m, k] B [k,
// n].
//
// Each axis of the kernel belongs to one of those four dimensions, according to which views move along it:
//
//     stack: A, B and C      m: A and C      n: B and C      k: not C
//
// The axes of one dimension are then walked as one. An operand whose strides do not allow that is copied first:
//
//     matmul [batch, 8, 3, 4, 16]            map [batch, 8, 3, 4]
//       v0 = matmul("x", "w")         =>       %3 = "x"                    (the windows of "x" overlap)
//       "y" = v0                             matmul [batch*8, 1, 12, 16]
//                                              v0 = matmul(%3, "w")
//                                              "y" = v0
#pragma once

#include "lazuli/device/passes/decomposition/rewriter.h"

namespace lazuli {

void rewrite_as_gemm(Rewriter& rewriter);

}  // namespace lazuli
