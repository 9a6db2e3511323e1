// Each part of a convolution is a product of the other two, through views that overlap.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "lazuli/device/kernel/recorder.h"
#include "lazuli/ops/nn/convolution_product.h"

namespace lazuli {

/// Both are indexed by ConvolutionPart.
using ConvolutionParts = std::array<Operand, 3>;
using PerPart = std::array<int64_t, 3>;

/// How a product walks one spatial axis. Steps and starts count along that axis of each part.
struct ConvolutionWalk {
  int64_t places;
  PerPart place_steps;
  int64_t taps;
  PerPart tap_steps;
  PerPart starts;
};

struct ConvolutionLoops {
  ConvolutionLoops(const ConvolutionParts& parts, int64_t groups, const std::vector<ConvolutionWalk>& walks);

  /// Whether each group has one channel and one feature.
  bool is_depthwise() const;
  /// Records the kernel that gives `output`.
  void record(Recorder& recorder, ConvolutionPart output) const;

  /// [n, places..., taps..., groups, channels, features], where the last two are those of one group.
  Sizes domain;
  /// By ConvolutionPart.
  std::array<View, 3> views;
};

}  // namespace lazuli
