// Finds a layer or RMS normalisation that is written out in arithmetic, as exporters write it, and replaces it with the
// one operation that `layer_norm` and `rms_norm` use.
//
//   c = Centered x, mean x, ...
//   v = mean (square c)       =>      y = Normalize(layer, epsilon) x
//   y = div c, sqrt(v + epsilon)
//
// That operation neither overflows nor underflows, so this pass also runs without optimisation. It follows
// correct-centering, whose result it looks for.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> raise_normalization(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
