// Products of tensors of i8 or u8, from each of which its zero point is subtracted first. The sums are exact i32.
#pragma once

#include "lazuli/ops/nn/convolution.h"

namespace lazuli {

/// A matmul. `a_zero` may differ between the rows of a, as [..., m, 1], and `b_zero` between the columns of b.
TensorRef integer_matmul(const Arg& a, const Arg& b, const Arg& a_zero = 0, const Arg& b_zero = 0);

/// A convolution over one to three axes. `x_zero` is a scalar, and `weights_zero` may also be [filters].
TensorRef integer_conv(const Arg& x, const Arg& weights, const Arg& x_zero = 0, const Arg& weights_zero = 0,
                       const ConvOptions& options = {});

}  // namespace lazuli
