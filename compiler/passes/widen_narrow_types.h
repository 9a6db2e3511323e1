// Narrow types only store values. This pass has every operation compute in the wide type, and round its result once, so
// that no later pass and no gradient rule meets anything but f32, f64, i32 and i64:
//
//   x: f16 = input                     x: f16 = input
//   y: f16 = softmax x        =>       a: f32 = Cast x
//                                      b: f32 = Softmax a
//                                      c: f32 = RoundTo(f16) b
//                                      y: f16 = Cast c            only if y is an output
//
// Gradients pass through RoundTo unchanged, and so are rounded only where they are results themselves. Memory still
// holds the narrow values, since forward-copies lets each kernel read those in place of the wide ones.
//
// Indices of any integer type become i32.
#pragma once

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> widen_narrow_types(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
