// The gradient of each slice is padded with zeros to the whole tensor. Where a tensor was cut into parts, as the gates
// of a recurrent layer are, the sum of those is a concat, which writes each element once:
//
//   a = SliceBackward(axis=1, start=0, size=8) da
//   b = SliceBackward(axis=1, start=4, size=8) db      =>      dx = Concat(axis=1) da, db
//   dx = AddGradients a, b
#pragma once

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> join_slice_gradients(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
