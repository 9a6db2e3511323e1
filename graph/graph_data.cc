#include "lazuli/graph/graph_data.h"

#include <algorithm>
#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/free_dimensions.h"
#include "lazuli/graph/loop.h"

namespace lazuli {
namespace {

/// Node::loops for the node that is appended next.
absl::InlinedVector<int, 2> loops_around(const GraphData& graph, const Node& node) {
  absl::InlinedVector<int, 2> loops;
  for (const int input : node.inputs) {
    for (const int loop : graph.nodes[input].loops) {
      const auto* const place = std::ranges::lower_bound(loops, loop);
      if (place == loops.end() || *place != loop) loops.insert(place, loop);
    }
  }
  const LoopRole role = node.operation != nullptr ? node.operation->loop_role : LoopRole::kNone;
  if (role == LoopRole::kOpens) loops.push_back(graph.size());
  if (role == LoopRole::kCloses) {
    const auto* const own = std::ranges::find(loops, loop_of(graph, node));
    if (own != loops.end()) loops.erase(own);
  }
  return loops;
}

}  // namespace

absl::Status GraphData::check_size() const {
  if (size() <= kMaxNodes) return absl::OkStatus();
  return error(absl::StatusCode::kResourceExhausted,
               "a graph has at most %d nodes, also once its layers and gradients are expanded", kMaxNodes);
}

TensorRef GraphData::append(Node node) {
  if (node.subject.name.empty()) node.subject = subject_of_new_nodes;
  for (const Dim size : node.type.shape.sizes()) {
    if (node.kind == NodeKind::kInput && !size.is_fixed() && std::ranges::count(dims, size) == 0) dims.push_back(size);
  }
  node.loops = loops_around(*this, node);
  if (node.operation != nullptr && node.operation->measures) {
    dims.push_back(*node.operation->measures);
    measurements.push_back(size());
  }
  const Node& added = nodes.emplace_back(std::move(node));
  if (!added.name.empty()) named.emplace(added.name, size() - 1);
  return ref(size() - 1);
}

Subject GraphData::subject_of(int node) const {
  const Node& own = nodes[node];
  if (!own.name.empty() && !own.name.starts_with(kReservedPrefix)) return {own.name};
  if (!own.subject.name.empty()) return own.subject;
  for (const int input : own.inputs) {
    if (nodes[input].kind == NodeKind::kParameter) return {nodes[input].name};
  }
  return {};
}

void GraphData::name_internally(const std::string& name, const TensorRef& tensor) {
  const int node = node_of(tensor.name().empty() ? tensor : identity(tensor));
  nodes[node].name = name;
  named[name] = node;
}

TensorRef GraphData::fail(std::string_view call, const absl::Status& cause, const Caller& caller) {
  if (failure.ok()) {
    failure = within(call, cause);
    failed_at = caller;
  }
  return ref(kNoNode);
}

int GraphData::resolve(std::string_view call, const Arg& argument, DType number_type) {
  if (const std::optional<Exact> number = argument.number()) {
    const int constant = node_of(add_constant(*this, *number, {number_type, {}}));
    nodes[constant].is_number = true;
    return constant;
  }
  const TensorRef& tensor = argument.tensor();
  const GraphData* const owner = of(tensor);
  if (owner == this && tensor.valid()) return node_of(tensor);

  // If the tensor is not valid because of an error in another graph, that error is the one worth reporting.
  if (owner != nullptr && !tensor.valid() && failure.ok() && !owner->failure.ok()) {
    failure = owner->failure;
    failed_at = owner->failed_at;
  }

  const std::string subject = tensor.name().empty() ? tensor.type().to_string() : quote(tensor.name());
  fail(call,
       tensor.valid() ? invalid("the tensor %s belongs to another graph", subject) : invalid("a TensorRef is empty"),
       argument.caller());
  return kNoNode;
}

int GraphData::measurement_of(Dim name) const {
  const auto found = std::ranges::find(measurements, name, [&](int node) { return *nodes[node].operation->measures; });
  return found == measurements.end() ? kNoNode : *found;
}

std::vector<bool> GraphData::ancestors(std::vector<int> roots) const {
  std::vector<bool> found(nodes.size());
  while (!roots.empty()) {
    const int node = roots.back();
    roots.pop_back();
    if (found[node]) continue;
    found[node] = true;
    roots.insert(roots.end(), nodes[node].inputs.begin(), nodes[node].inputs.end());
    if (measurements.empty()) continue;
    for (const int measurement : measurements_in(*this, nodes[node])) roots.push_back(measurement);
  }
  return found;
}

absl::InlinedVector<Operand, 4> GraphData::operands(const Node& node) const {
  absl::InlinedVector<Operand, 4> all;
  for (const int input : node.inputs) all.push_back({.tensor = input, .type = nodes[input].type});
  return all;
}

std::vector<TensorRef> inputs_of(const TensorRef& tensor) {
  std::vector<TensorRef> inputs;
  for (const int input : GraphData::node_behind(tensor).inputs) inputs.push_back(GraphData::of(tensor)->ref(input));
  return inputs;
}

std::string kind_name(const Node& node) {
  if (node.kind == NodeKind::kOperation) {
    return node.operation->name.empty() ? node.operation->primitive->name() : node.operation->name;
  }
  if (node.kind == NodeKind::kGradient) return "gradient";
  return node.kind == NodeKind::kInput ? "input" : "parameter";
}

}  // namespace lazuli
