// Which convolutions the CPU takes as such. It declines the others, which become matmuls that read their windows in
// place (see device/passes/decomposition/decompose_convolutions.h).
//
// It also declines every convolution with padding, and every backward-data one. Decomposition turns those into a padded
// copy, which fuses with the kernel before it, and plain forward convolutions, about which the CPU is asked again.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

enum class ConvolutionMethod : uint8_t { kWinograd, kDepthwise };

/// The method for a convolution kernel, if the CPU has one. Its vectors have `lanes` floats.
std::optional<ConvolutionMethod> choose_convolution_method(const Kernel& kernel, int64_t lanes);

/// For a kernel that has a method.
std::unique_ptr<Routine> make_convolution_routine(const Kernel& kernel, const Primitives& simd);

}  // namespace lazuli::cpu
