// The form in which a network's weights are handed to an engine. A graph that knows it is trained so that they fit.
#pragma once

#include <absl/status/status.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lazuli/graph/graph.h"

namespace lazuli {

struct ExportedTensor {
  enum class Type : uint8_t { kI8, kI16, kI32, kF32 };
  /// Internal: in the order of Type, as files and flags spell them.
  static constexpr std::array<const char*, 4> kTypeNames = {"i8", "i16", "i32", "f32"};

  /// A parameter, or any tensor that depends on no input.
  std::string name;
  Type type = Type::kI16;
  /// The values are multiplied by this, in double, before they are rounded.
  double multiplier = 1;
  /// Whether to round half away from zero. Otherwise values are truncated, which gives bullet's bytes.
  bool round = true;
  /// For a matrix: [output][input] in place of [input][output].
  bool transpose = false;
  /// Training keeps the values within ± this, before the multiplier, even if the type could hold more.
  std::optional<double> limit;

  const char* type_name() const { return kTypeNames[static_cast<size_t>(type)]; }
};

struct ExportLayout {
  /// In the order of the file.
  std::vector<ExportedTensor> tensors;
  /// For a kind of file that has a place for one.
  std::string description;
};

/// Stores the layout in the graph, and so in its files. The tensors have to exist.
absl::Status set_export_layout(Graph& graph, const ExportLayout& layout);
/// It has no tensors if the graph has none stored.
ExportLayout export_layout(const Graph& graph);

}  // namespace lazuli
