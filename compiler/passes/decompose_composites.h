// Replaces each composite, as most layers are, with the primitives that define it. This is where training and inference
// part, since dropout and batch normalisation have a definition for each.
//
//   y = rms_norm x, scale     =>      n = Normalize(rms) x
//                                     y = Binary(mul) n, scale
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> decompose_composites(const Computation& source, const CompileMode& mode);

/// The rule of this pass.
TensorRef decompose_if_composite(const TensorRef& node, const CompileMode& mode);

}  // namespace lazuli
