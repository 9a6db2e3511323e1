// The losses that --loss can attach to a graph that has none, such as an imported model.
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
  /// The prediction's axis of classes. By default the shape of the labels tells whether it is 1 or the last.
  std::optional<int64_t> class_axis;
};

inline bool has_classes(const LossFlags& flags) {
  return flags.kind == LossKind::kCrossEntropy || flags.kind == LossKind::kNll;
}

/// The shape that the data gives a tensor, if it has one of that name.
using FindShape = absl::FunctionRef<std::optional<Shape>(const std::string& name)>;

/// Adds an input for the targets, and sets the graph's loss. As in PyTorch, the loss is a mean: over all values, or
/// over the labels that are present.
absl::Status attach_loss(Graph graph, const LossFlags& flags, FindShape shape_in_data);

}  // namespace lazuli::executor
