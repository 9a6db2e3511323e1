// The graph document, as docs/file-format.md specifies it. graph_document() in graph_file.h writes one.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include <map>
#include "lazuli/graph/graph_data.h"
#include "lazuli/io/graph_file.h"

namespace lazuli {

/// The version of the graph files and checkpoints that this release writes. It reads all earlier ones too.
inline constexpr int kFormatVersion = 1;

/// In the order of Init::Kind.
inline constexpr std::array<const char*, 3> kInitNames = {"constant", "normal", "uniform"};

absl::StatusOr<Graph> read_document(std::string_view text, const std::map<std::string, int64_t>& dims = {});

/// The name of each node in a document: its own or a new one. It is empty for a constant that stands as a number where
/// it is used.
std::vector<std::string> document_names(const GraphData& graph);

}  // namespace lazuli
