// The usual losses, for a graph that has none, as imported ones do not.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "lazuli/lazuli.h"

namespace lazuli::executor {

enum class LossKind : uint8_t { kCrossEntropy, kNll, kBinaryCrossEntropy, kMse, kL1, kOutput };
inline constexpr std::array kLossNames = {"cross-entropy", "nll", "binary-cross-entropy", "mse", "l1", "output"};

struct LossFlags {
  std::optional<LossKind> kind;
  /// By default the only output.
  std::string prediction;
  /// By default "label" for classes, and "target" for values.
  std::string target;
};

/// Adds an input for the targets, and the mean over a sample's elements as the loss.
absl::Status attach_loss(Graph graph, const LossFlags& flags);

}  // namespace lazuli::executor
