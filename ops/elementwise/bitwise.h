// Operations on the bits of integers or bools of one type. Inputs broadcast, and either may be a number.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

TensorRef bitwise_and(const Arg& a, const Arg& b);
TensorRef bitwise_or(const Arg& a, const Arg& b);
TensorRef bitwise_xor(const Arg& a, const Arg& b);

}  // namespace lazuli
