// The "export" section of a graph document.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "lazuli/graph/export_layout.h"
#include "lazuli/io/files/json.h"

namespace lazuli {

/// `section` is null if the document has none.
absl::StatusOr<ExportLayout> read_export_section(const Json& section);
/// The section's value, with a line for each tensor.
absl::StatusOr<std::string> export_section_text(const ExportLayout& layout);

}  // namespace lazuli
