// Winograd's method takes a convolution with 3 × 3 taps in patches of 2 × 2 places. It transforms the image around a
// patch, and the filters, to 16 terms each, so that 16 matrix products do the work of 36.
#pragma once

#include <optional>
#include <vector>

#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

inline constexpr int kWinogradTerms = 16;

/// A matmul kernel, read as features[places, filter] = Σ image[places + taps, channel] · filters[taps, channel,
/// filter].
struct WinogradForm {
  /// Views. The output is `features`, or for a gradient `filters`.
  int image;
  int filters;
  int features;

  /// The last two go down and across the image.
  std::vector<int> place_axes;
  int filter_axis = kNoAxis;
  int64_t channels = 0;

  /// Taps are counted so that they go the same way as places, and these lead from the cursors to the first.
  int64_t image_start = 0;
  int64_t filters_start = 0;
  /// In `filters`: down and across the taps, and along the channels.
  std::array<int64_t, 2> tap_strides{};
  int64_t channel_stride = 0;
};

/// Nothing unless the kernel is such a convolution in f32, with enough channels and filters to repay the transforms.
std::optional<WinogradForm> find_winograd_form(const Kernel& kernel);

std::unique_ptr<Routine> make_winograd_features_routine(const Kernel& kernel, const Primitives& simd,
                                                        const WinogradForm& form);
std::unique_ptr<Routine> make_winograd_filters_routine(const Kernel& kernel, const Primitives& simd,
                                                       const WinogradForm& form);

}  // namespace lazuli::cpu
