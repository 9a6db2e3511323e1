// Writes a graph document. Each entry has a line of its own, with its keys in the order in which people read them, so
// the text is put together here and not by the JSON library.
#include <absl/strings/str_join.h>

#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/io/document.h"
#include "lazuli/io/export_section.h"
#include "lazuli/io/files/json.h"
#include "lazuli/io/graph_file.h"

namespace lazuli {
namespace {

using Members = std::vector<std::pair<std::string, Json>>;

template <typename T>
Json json_of(const T& value) {
  return value;
}

Json json_of(double number) {
  if (std::isnan(number)) return "nan";
  if (std::isinf(number)) return number > 0 ? "inf" : "-inf";
  return number;
}

Json json_of(Dim size) { return size.is_fixed() ? Json(size.size()) : Json(size.to_string()); }

Json json_of(const Sizes& sizes) {
  Json list = Json::array();
  for (const Dim size : sizes) list.push_back(json_of(size));
  return list;
}

Json json_of(const Attribute& attribute) {
  return std::visit([](const auto& value) { return json_of(value); }, attribute);
}

/// The names in the shape of an input are never expressions, and so need no quotes of their own.
Json json_of_leaf_shape(const Shape& shape) {
  Json list = Json::array();
  for (const Dim size : shape.sizes()) list.push_back(size.is_fixed() ? Json(size.size()) : Json(size.name()));
  return list;
}

Members with_attributes(Members members, const Attributes& attributes) {
  for (const auto& [key, attribute] : attributes) members.emplace_back(key, json_of(attribute));
  return members;
}

Members with_imported(Members members, const Imported& imported) {
  if (imported.frozen_as != FrozenAs::kUnsaid)
    members.emplace_back("frozen_as", kFrozenAsNames[static_cast<size_t>(imported.frozen_as)]);
  if (!imported.alias.empty()) members.emplace_back("alias", imported.alias);
  if (imported.input) members.emplace_back("input", name_of(*imported.input));
  if (imported.is_folded) members.emplace_back("folded", true);
  return members;
}

Members members_of(const GraphData& graph, int index, const std::vector<std::string>& names) {
  const Node& node = graph.nodes[index];
  Members members = {{"name", names[index]}};
  if (node.kind == NodeKind::kInput || node.kind == NodeKind::kParameter) {
    if (node.kind == NodeKind::kInput || node.type.dtype != DType::kF32)
      members.emplace_back("dtype", name_of(node.type.dtype));
    members.emplace_back("shape", json_of_leaf_shape(node.type.shape));
    if (node.kind == NodeKind::kInput) return members;
    members.emplace_back("init", Json::object({{kInitNames[static_cast<size_t>(node.init.kind)],
                                                json_of(attribute_of_number(node.init.value))}}));
    if (!node.trainable) members.emplace_back("trainable", false);
    return with_imported(std::move(members), node.imported);
  }

  Json inputs = Json::array();
  for (const int input : node.inputs) {
    inputs.push_back(names[input].empty() ? json_of(attribute_of_number(constant_value(graph.nodes[input]).value_or(0)))
                                          : Json(names[input]));
  }
  members.emplace_back("op", kind_name(node));
  members.emplace_back("inputs", std::move(inputs));
  return node.operation == nullptr ? members : with_attributes(std::move(members), node.operation->attributes);
}

absl::StatusOr<std::string> line_of(const Members& members) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : members) {
    LZ_ASSIGN_OR_RETURN(const std::string text, json_text(value));
    parts.push_back(formatted("%s: %s", Json(key).dump(), text));
  }
  return '{' + absl::StrJoin(parts, ", ") + '}';
}

}  // namespace

std::vector<std::string> document_names(const GraphData& graph) {
  std::vector<int> uses(graph.size());
  for (const Node& node : graph.nodes) {
    for (const int input : node.inputs) ++uses[input];
  }

  std::vector<std::string> names(graph.size());
  for (int index = 0; index < graph.size(); ++index) {
    names[index] = graph.nodes[index].name;
    if (!names[index].empty()) continue;

    // A finite number that has a single use is written in its reader's list of inputs, and needs no name.
    const bool is_number =
        graph.nodes[index].is_number && std::isfinite(constant_value(graph.nodes[index]).value_or(NAN));
    if (is_number && uses[index] == 1 && index != graph.loss) continue;

    names[index] = formatted("%s_%d", kind_name(graph.nodes[index]), index);
    while (graph.named.contains(names[index])) names[index] += '_';
  }
  return names;
}

absl::StatusOr<std::string> graph_document(const Graph& graph) {
  LZ_RETURN_IF_ERROR(graph.status());
  const GraphData& data = GraphData::of(graph);
  const std::vector<std::string> names = document_names(data);
  std::vector<std::string> inputs;
  std::vector<std::string> parameters;
  std::vector<std::string> nodes;
  for (int index = 0; index < data.size(); ++index) {
    if (names[index].empty()) continue;
    const NodeKind kind = data.nodes[index].kind;
    if (kind == NodeKind::kOperation && data.nodes[index].operation->name.empty()) {
      return invalid("a graph file cannot hold the custom operation %s; save the parameters with save_arrays instead",
                     quote(kind_name(data.nodes[index])));
    }

    LZ_ASSIGN_OR_RETURN(std::string line, line_of(members_of(data, index, names)));
    if (kind == NodeKind::kInput) {
      inputs.push_back(std::move(line));
    } else if (kind == NodeKind::kParameter) {
      parameters.push_back(std::move(line));
    } else {
      nodes.push_back(std::move(line));
    }
  }

  // Every name has been through json_text by now, so dump() cannot throw.
  Json outputs = Json::array();
  for (const int output : data.outputs) outputs.push_back(names[output]);
  LZ_ASSIGN_OR_RETURN(const std::string features, line_of(with_attributes({}, data.features)));

  const auto list = [](const std::vector<std::string>& lines) {
    return lines.empty() ? "[]" : "[\n    " + absl::StrJoin(lines, ",\n    ") + "\n  ]";
  };
  std::vector<std::string> sections = {formatted(R"("lazuli": %d)", kFormatVersion)};
  if (!data.features.empty()) sections.push_back(R"("features": )" + features);
  sections.push_back(R"("inputs": )" + list(inputs));
  sections.push_back(R"("parameters": )" + list(parameters));
  sections.push_back(R"("nodes": )" + list(nodes));
  sections.push_back(R"("outputs": )" + outputs.dump());
  std::vector<std::string> states;
  for (const auto& [state, next] : data.kept) {
    LZ_ASSIGN_OR_RETURN(states.emplace_back(), line_of({{"name", names[state]}, {"next", names[next]}}));
  }
  if (!states.empty()) sections.push_back(R"("state": )" + list(states));
  if (data.loss != kNoNode) sections.push_back(R"("loss": )" + Json(names[data.loss]).dump());
  if (!data.export_layout.tensors.empty()) {
    LZ_ASSIGN_OR_RETURN(const std::string layout, export_section_text(data.export_layout));
    sections.push_back(R"("export": )" + layout);
  }

  std::string document = "{\n  " + absl::StrJoin(sections, ",\n  ") + "\n}\n";

  LZ_RETURN_IF_ERROR(within("the graph is too large for a file", check_json(document)));
  return document;
}

}  // namespace lazuli
