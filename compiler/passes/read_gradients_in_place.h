// The gradient of a part of a concat is a slice. PairwiseMulBackward can read that slice where it lies, which is the
// usual case in a net with two perspectives.
//
//   s = Slice(start=128) g            =>      y = PairwiseMulBackward(offset=128) x, g
//   y = PairwiseMulBackward x, s
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> read_gradients_in_place(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
