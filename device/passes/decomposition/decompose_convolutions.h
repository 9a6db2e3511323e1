// Replaces each convolution kernel that the back end does not take. It works in two steps, and offers the back end what
// the first one gives, so a back end with a method for plain convolutions need not handle padding or transposition.
//
// First, padding becomes a padded copy of the input, and a backward-data convolution becomes forward convolutions (see
// convolution_backward_data.h):
//
//     convolution [batch, 8, 3, 1, 4, 16]                 map [batch, 10, 4]
//       v0 = convolution("x", "w", padding=[1])    =>       %3 = 0
//       "y" = v0                                          map [batch, 8, 4]
//                                                           %3@4 = "x"
//                                                         convolution [batch, 8, 3, 1, 4, 16]
//                                                           v0 = convolution(%3, "w")
//                                                           "y" = v0
//
// Second, a convolution without padding becomes a matmul over the same views. The windows of the input overlap in its
// view, so nothing is copied. A depthwise convolution becomes a reduce kernel instead.
//
//     convolution [batch, 8, 3, 1, 4, 16]                 matmul [batch, 8, 3, 4, 16]
//       v0 = convolution(%3, "w")                  =>       v0 = product(%3, "w")
//       "y" = v0                                            "y" = v0
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// The kernels must be as they were recorded, since this takes each view of a convolution for a whole tensor.
void decompose_convolutions(Plan& plan, const Limits& limits);

}  // namespace lazuli
