// Keeps images with their channels last from one image layer to the next. Each such layer ends in a ChannelsFirst. This
// moves that transpose down past the operations that work in either layout, until the next layer's ChannelsLast cancels
// it.
//
//   a = ChannelsFirst x
//   b = relu a                =>      y = relu x
//   y = ChannelsLast b
//
// Those operations are the elementwise ones, concat, index_select, padding, and reductions over all spatial axes.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> sink_transposes(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
