// The new last layer that --head puts on a model, such as a published encoder, with the pooling before it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "lazuli/lazuli.h"

namespace lazuli::executor {

enum class Pooling : uint8_t { kMean, kFirst, kMax, kNone };
inline constexpr std::array kPoolingNames = {"mean", "first", "max", "none"};

struct HeadFlags {
  /// The number of classes, or of values to predict.
  std::optional<int64_t> outputs;
  /// The tensor that the head reads. By default the only output.
  std::string features;
  /// By default 1 in an image, and else the last.
  std::optional<int64_t> feature_axis;
  /// By default the mean, if there are positions to pool.
  std::optional<Pooling> pooling;
  /// The tensor that is 0 at the padding, or "none". By default an input with one of the usual names.
  std::string mask;
};

/// Pools the features over their positions, applies a new affine layer, and makes its result the graph's only output.
/// The same graph and flags give the same names, so a run can be resumed.
absl::Status attach_head(Graph graph, const HeadFlags& flags);

}  // namespace lazuli::executor
