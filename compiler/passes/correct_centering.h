// Where a tensor's own mean is subtracted from it, along any axes, this also subtracts the error of rounding that mean.
// The error is the mean of the differences. It can exceed the spread of values that have a large offset.
//
//   m = mean x                        m = mean x
//   y = sub x, m              =>      d = Offsets x, m
//                                     e = IfFinite (mean d)
//                                     y = Centered x, m, e
//
// It is for accuracy, so it also runs without optimisation.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> correct_centering(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
