#include "lazuli/io/export_section.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"

namespace lazuli {
namespace {

absl::StatusOr<ExportedTensor> read_exported_tensor(const Json& entry) {
  if (!member(entry, "name").is_string()) return invalid(R"(it needs a "name" that is a string)");
  LZ_RETURN_IF_ERROR(check_keys(entry, {"name", "type", "multiplier", "transpose", "truncate", "limit"}));
  const auto& types = ExportedTensor::kTypeNames;
  const auto* const type = std::ranges::find_if(types, [&](const char* name) { return member(entry, "type") == name; });
  if (type == types.end()) return invalid(R"("type" must be one of %s)", quoted_list(types));
  for (const char* key : {"multiplier", "limit"}) {
    if (entry.contains(key) && !entry[key].is_number()) return invalid("%s must be a number", quote(key));
  }
  for (const char* key : {"transpose", "truncate"}) {
    if (entry.contains(key) && !entry[key].is_boolean()) return invalid("%s must be true or false", quote(key));
  }

  return ExportedTensor{.name = entry["name"].get<std::string>(),
                        .type = static_cast<ExportedTensor::Type>(type - types.begin()),
                        .multiplier = entry.value("multiplier", 1.0),
                        .round = !entry.value("truncate", false),
                        .transpose = entry.value("transpose", false),
                        .limit = entry.contains("limit") ? std::optional(entry["limit"].get<double>()) : std::nullopt};
}

absl::StatusOr<std::string> exported_tensor_text(const ExportedTensor& tensor) {
  LZ_ASSIGN_OR_RETURN(const std::string name, json_text(tensor.name));
  std::string text = formatted(R"({"name": %s, "type": "%s", "multiplier": %s)", name, tensor.type_name(),
                               exact_text(tensor.multiplier));
  if (tensor.transpose) text += R"(, "transpose": true)";
  if (!tensor.round) text += R"(, "truncate": true)";
  if (tensor.limit) text += R"(, "limit": )" + exact_text(*tensor.limit);
  return text + '}';
}

}  // namespace

absl::StatusOr<ExportLayout> read_export_section(const Json& section) {
  ExportLayout layout;
  if (section.is_null()) return layout;
  const Json& tensors = member(section, "tensors");
  if (!tensors.is_array() || tensors.empty()) return invalid(R"(it must be an object with a list of "tensors")");
  LZ_RETURN_IF_ERROR(check_keys(section, {"description", "tensors"}));

  if (const Json& description = member(section, "description"); !description.is_null()) {
    if (!description.is_string()) return invalid(R"("description" must be a string)");
    layout.description = description.get<std::string>();
  }
  for (const Json& entry : tensors) {
    const std::string place = formatted("tensors[%d]", layout.tensors.size());
    LZ_ASSIGN_OR_RETURN(layout.tensors.emplace_back(), within(place, read_exported_tensor(entry)));
  }
  return layout;
}

absl::StatusOr<std::string> export_section_text(const ExportLayout& layout) {
  std::vector<std::string> lines;
  for (const ExportedTensor& tensor : layout.tensors) {
    LZ_ASSIGN_OR_RETURN(lines.emplace_back(), exported_tensor_text(tensor));
  }
  LZ_ASSIGN_OR_RETURN(const std::string description, json_text(layout.description));
  return formatted("{%s\"tensors\": [\n    %s\n  ]}",
                   layout.description.empty() ? "" : R"("description": )" + description + ", ",
                   absl::StrJoin(lines, ",\n    "));
}

}  // namespace lazuli
