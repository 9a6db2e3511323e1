// The gradient of a weight that a loop multiplies by is a sum of thin matmuls, one in each step, and each goes through
// the whole gradient in memory. One matmul of the stacked operands after the loop does the same at full speed:
//
//   part = MatmulBackward(input=1) h, w, g               hs = StackSteps end, h
//   dw   = SumSteps end, part                     =>     gs = StackSteps end, g
//                                                        dw = MatmulBackward(input=1) hs, w, gs
#pragma once

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> sink_loop_sums(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
