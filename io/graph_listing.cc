#include "lazuli/io/graph_listing.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/io/document.h"

namespace lazuli {
namespace {

/// "parameter", or as much as "frozen parameter (doubtful), alias val_7, optional input".
std::string parameter_text(const Node& node) {
  const Imported& imported = node.imported;
  std::string text = node.trainable ? "parameter" : "frozen parameter";
  if (imported.frozen_as != FrozenAs::kUnsaid)
    text += formatted(" (%s)", kFrozenAsNames[static_cast<size_t>(imported.frozen_as)]);
  if (!imported.alias.empty()) text += ", alias " + printable(imported.alias);
  if (imported.input) text += imported.is_folded ? ", folded input" : ", optional input";
  return text;
}

std::string constant_text(const Node& node) {
  return exact_text(constant_value(node).value_or(0), is_float(node.type.dtype) ? DType::kF64 : node.type.dtype);
}

/// "input", "frozen parameter", "div(x, 255)".
std::string definition_of(const GraphData& graph, const Node& node, const std::vector<std::string>& names) {
  if (node.kind == NodeKind::kParameter) return parameter_text(node);
  if (node.kind == NodeKind::kInput) return kind_name(node);
  if (constant_value(node)) return constant_text(node);
  const auto append = [&](std::string* text, int input) {
    *text += names[input].empty() ? constant_text(graph.nodes[input]) : printable(names[input]);
  };
  return formatted("%s(%s)", kind_name(node), absl::StrJoin(node.inputs, ", ", append));
}

std::string roles_of(const GraphData& graph, int index) {
  return std::string(std::ranges::count(graph.outputs, index) > 0 ? "  [output]" : "") +
         (index == graph.loss ? "  [loss]" : "");
}

}  // namespace

std::string list_graph(const Graph& graph) {
  constexpr size_t kWidestColumn = 32;
  const GraphData& data = GraphData::of(graph);
  const std::vector<std::string> names = document_names(data);
  size_t width = 0;
  for (const std::string& name : names) width = std::max(width, std::min(name.size(), kWidestColumn));

  std::string text;
  int64_t values = 0;
  int64_t trainable = 0;
  int64_t bytes = 0;
  std::vector<std::string> doubtful;
  for (int index = 0; index < data.size(); ++index) {
    const Node& node = data.nodes[index];
    if (names[index].empty()) continue;
    text += formatted("%-*s  %-20s  %s%s\n", width, printable(names[index]), node.type.to_string(),
                      definition_of(data, node, names), roles_of(data, index));
    if (node.kind == NodeKind::kParameter) values += node.type.shape.elements();
    if (node.kind == NodeKind::kParameter) bytes += node.type.bytes();
    if (node.trainable) trainable += node.type.shape.elements();
    if (node.imported.frozen_as == FrozenAs::kDoubtful) doubtful.push_back(node.name);
  }

  text += formatted("\nparameters: %d (%d trainable), %s\n", values, trainable, bytes_text(static_cast<double>(bytes)));
  if (!doubtful.empty()) text += formatted("in doubt, and so frozen: %s\n", quoted_list(doubtful));
  return text;
}

std::string to_graphviz(const Graph& graph) {
  const GraphData& data = GraphData::of(graph);
  const std::vector<std::string> names = document_names(data);
  const auto escaped = [](const std::string& text) {
    return absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"&", "&amp;"}});
  };

  std::string text = "digraph lazuli {\n";
  for (int index = 0; index < data.size(); ++index) {
    const Node& node = data.nodes[index];
    if (names[index].empty()) continue;
    text += formatted("  n%d [shape=%s, label=\"%s%s\\n%s\\n%s\"];\n", index, node.inputs.empty() ? "ellipse" : "box",
                      escaped(printable(names[index])), roles_of(data, index),
                      escaped(definition_of(data, node, names)), node.type.to_string());
    for (const int input : node.inputs) {
      if (!names[input].empty()) text += formatted("  n%d -> n%d;\n", input, index);
    }
  }
  return text + "}\n";
}

}  // namespace lazuli
