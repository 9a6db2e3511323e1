#include "lazuli/compiler/rewrite/computation.h"

#include <absl/strings/str_join.h>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"

namespace lazuli {
namespace {

/// "input", "conv2d(stride=[1, 1], ...)", "Unary(relu)".
std::string operation_text(const Node& node) {
  if (node.kind == NodeKind::kState) return "state";
  if (const DeviceOperation* const primitive = primitive_of(node)) return primitive->to_string();

  const std::string attributes = node.operation != nullptr ? attributes_text(node.operation->attributes) : "";
  return attributes.empty() ? kind_name(node) : formatted("%s(%s)", kind_name(node), attributes);
}

}  // namespace

std::vector<int> Computation::count_uses() const {
  const GraphData& data = GraphData::of(graph);
  std::vector<int> uses(data.size());
  for (const int root : roots) ++uses[root];
  for (int index = data.size() - 1; index >= 0; --index) {
    if (uses[index] == 0) continue;
    for (const int input : data.nodes[index].inputs) ++uses[input];
  }
  return uses;
}

std::string Computation::to_string() const {
  const GraphData& data = GraphData::of(graph);
  const std::vector<int> uses = count_uses();
  std::vector<std::string> labels(data.size());
  const auto append_label = [&](std::string* text, int node) { *text += labels[node]; };

  std::string text;
  int line = 0;
  for (int index = 0; index < data.size(); ++index) {
    if (uses[index] == 0) continue;
    const Node& node = data.nodes[index];
    labels[index] = node.name.empty() ? formatted("%%%d", line) : quote(node.name);
    text +=
        formatted("%s: %s = %s%s%s\n", labels[index], is_tuple(node) ? "tuple" : node.type.to_string(),
                  operation_text(node), node.inputs.empty() ? "" : " ", absl::StrJoin(node.inputs, ", ", append_label));
    ++line;
  }
  return text + formatted("return %s\n", absl::StrJoin(roots, ", ", append_label));
}

}  // namespace lazuli
