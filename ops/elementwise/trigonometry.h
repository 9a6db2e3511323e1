// The functions of angles beside sin and cos, and their hyperbolic kin beside tanh.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

TensorRef tan(const Arg& x);
TensorRef asin(const Arg& x);
TensorRef acos(const Arg& x);
TensorRef atan(const Arg& x);
/// The angle of the point (x, y), from -π to π, as in C.
TensorRef atan2(const Arg& y, const Arg& x);

TensorRef sinh(const Arg& x);
TensorRef cosh(const Arg& x);
TensorRef asinh(const Arg& x);
TensorRef acosh(const Arg& x);
TensorRef atanh(const Arg& x);

/// eˣ - 1 and log(1 + x), which are accurate near 0 too.
TensorRef expm1(const Arg& x);
TensorRef log1p(const Arg& x);

}  // namespace lazuli
