// The image from the filters and the features: a transposed convolution, and a convolution's gradient by its input.
#pragma once

#include "lazuli/ops/nn/convolution_loops.h"

namespace lazuli {

/// `may_not_be_finite` is an i32 scalar that is 0 only if all filters are finite.
void record_transposed_convolution(Recorder& recorder, const ConvolutionParts& parts,
                                   const ConvolutionGeometry& geometry, const Operand& may_not_be_finite);

}  // namespace lazuli
