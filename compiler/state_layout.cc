#include "lazuli/compiler/state_layout.h"

#include <map>
#include <numeric>

#include "lazuli/base/status.h"
#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/shape/append.h"
#include "lazuli/ops/shape/concat.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/shape/zeros.h"

namespace lazuli {
namespace {

/// `x` with its axis `from` at `to`.
TensorRef with_axis_moved(const TensorRef& x, int from, int to) {
  std::vector<int64_t> axes(x.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + to, from);
  return transpose(x, axes);
}

/// A state that its next value extends along an axis.
struct Growth {
  size_t state;
  int axis;
};

/// By the node of the concat.
std::map<int, Growth> find_growing_states(const GraphData& graph) {
  std::map<int, Growth> found;
  for (size_t state = 0; state < graph.kept.size(); ++state) {
    const int next = behind_copies(graph, graph.kept[state].value);
    const Node& node = graph.nodes[next];
    const auto* const concat = operation_as<Concat>(node);
    if (concat == nullptr || node.inputs.size() < 2 || behind_copies(graph, node.inputs[0]) != graph.kept[state].state)
      continue;
    if (!is_narrow(node.type.dtype))
      found.try_emplace(next, Growth{state, from_front(concat->axis(), node.type.shape)});
  }
  return found;
}

/// An Append has to be computed exactly once, by the segment that is given the state's memory for it.
bool can_grow_in_place(const Computation& source) {
  const GraphData& graph = GraphData::of(source.graph);
  return graph.measurements.empty() && std::ranges::count(graph.nodes, NodeKind::kGradient, &Node::kind) == 0;
}

}  // namespace

absl::StatusOr<StatefulComputation> lay_out_state(const Computation& source, bool optimize) {
  // Each next value is a node of its own, since each needs memory of its own.
  StatefulComputation result = {{source.graph.clone(), source.roots}};
  GraphData& graph = GraphData::of(result.computation.graph);
  for (const auto& [state, next] : graph.kept) {
    result.states.push_back({graph.nodes[state].name, graph.nodes[state].type});
    result.computation.roots.push_back(GraphData::node_of(identity(graph.ref(next))));
  }
  const std::map<int, Growth> growing = find_growing_states(graph);
  if (!optimize || growing.empty() || !can_grow_in_place(source)) return result;

  std::map<int, Growth> by_input;
  for (const auto& [next, growth] : growing) by_input[graph.kept[growth.state].state] = growth;
  std::map<size_t, TensorRef> stored;
  GraphRewriter rewriter(result.computation);
  const auto rule = [&](const TensorRef& node) -> TensorRef {
    if (const auto input = by_input.find(rewriter.current_source_node()); input != by_input.end()) {
      const auto [state, axis] = input->second;
      StoredState& layout = result.states[state];
      layout.type.shape = with_axis(without_axis(node.shape(), axis), 0, node.shape().dim(axis));
      layout.grows_in_place = true;
      stored[state] = GraphData::of(node)->append({.kind = NodeKind::kInput, .type = layout.type, .name = layout.name});
      return identity(with_axis_moved(stored[state], 0, axis));
    }
    const auto next = growing.find(rewriter.current_source_node());
    if (next == growing.end()) return {};
    const auto [state, axis] = next->second;
    const std::vector<TensorRef> parts = inputs_of(node);
    const TensorRef added = parts.size() == 2 ? parts[1] : concat({parts.begin() + 1, parts.end()}, axis);
    stored[state] = append(stored[state], with_axis_moved(added, axis, 0));
    return with_axis_moved(stored[state], 0, axis);
  };
  LZ_ASSIGN_OR_RETURN(Computation rewritten, rewriter.run(rule));
  for (const auto& [state, next] : stored) rewritten.roots[source.roots.size() + state] = GraphData::node_of(next);
  result.computation = std::move(rewritten);
  return result;
}

Computation without_state(const Computation& source) {
  Computation result = {source.graph.clone(), source.roots};
  GraphData& graph = GraphData::of(result.graph);
  for (const auto& [state, next] : std::exchange(graph.kept, {})) {
    const TensorType type = graph.nodes[state].type;
    graph.nodes[state] = GraphData::node_behind(zeros(result.graph, type.shape, type.dtype));
  }
  return result;
}

}  // namespace lazuli
