// Moves the body of each loop into a list of operations of its own, which is planned once and run for each step. It is
// the last graph pass, so all others have treated the body as ordinary nodes.
//
//   t    = LoopBegin(length=5)
//   h    = Carry t, zeros
//   x_t  = StepSlice(axis=1) t, x                 =>      loop = Loop(length=5) w, x, zeros
//   next = Unary(tanh) (x_t + h w)                        all  = GetResult(1) loop
//   end  = LoopEnd t, h, next
//   all  = StackSteps(axis=1) end, next
//
// A state that no result depends on is left out.
#pragma once

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> outline_loops(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
