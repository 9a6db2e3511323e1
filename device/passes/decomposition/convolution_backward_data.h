// The decomposition of a backward-data convolution, which gives dx from dy and the filter w.
//
// Input position i meets output position o and kernel position k where i + padding = o * stride + k * dilation. Input
// positions that are a stride apart therefore meet the same kernel positions. Each such set of them, a sub-grid, is a
// forward convolution of dy with a stride of 1, whose filter is those kernel positions in reverse. With a stride of 2
// and a kernel of 3:
//
//     dx[2p]     = dy[p - 1] * w[2] + dy[p] * w[0]
//     dx[2p + 1] = dy[p] * w[1]
//
// So each element of dx is written once, and nothing is multiplied by the zeros that would lie between those of dy.
#pragma once

#include <optional>

#include "lazuli/device/kernel/convolution.h"
#include "lazuli/device/kernel/recording.h"

namespace lazuli {

/// Records kernels that compute `tensors.input`. Any convolutions among them are forward ones without padding.
/// `nonfinite_filter_flag` is as in Kernel.
void record_backward_data(Recording& recording, const lz_convolution& geometry,
                          const ConvolutionTensors<Operand>& tensors, std::optional<int> nonfinite_filter_flag);

}  // namespace lazuli
