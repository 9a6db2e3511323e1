// Outside loops, a condition becomes a size, and each branch has plans of its own. Within a loop, where sizes cannot
// change, each branch becomes a loop of one step or none.
#include "lazuli/ops/control/cond.h"

#include <absl/cleanup/cleanup.h>

#include <map>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/loop.h"
#include "lazuli/ops/control/conditions.h"
#include "lazuli/ops/control/size_from.h"
#include "lazuli/ops/control/sizes.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/compare.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {
namespace {

Tensors build_under(GraphData& graph, Dim condition, const Branch& branch) {
  const absl::Cleanup restore = [&graph, before = graph.branch_condition] { graph.branch_condition = before; };
  graph.branch_condition = graph.branch_condition * condition;
  return branch();
}

/// The results of `branch` if the i32 scalar `is_taken` is 1, and zeros if it is 0.
Tensors build_as_loop(const TensorRef& is_taken, const Branch& branch) {
  GraphData& graph = *GraphData::of(is_taken);
  const int first = graph.size();
  Tensors results = branch();
  for (const TensorRef& result : results) graph.resolve("cond", result);
  if (!graph.failure.ok()) return results;

  // Only what depends on a loop is computed in it. So the branch is copied, to read the tensors from before it as
  // states.
  const int last = graph.size();
  const TensorRef loop = begin_loop(is_taken.graph(), 1, /*reverse=*/false, is_taken);
  Tensors ends = {loop};
  std::map<int, int> copies;
  const auto copy_of = [&](int node) {
    const auto [entry, is_new] = copies.try_emplace(node, node);
    if (is_new && graph.nodes[node].kind != NodeKind::kParameter && !constant_value(graph.nodes[node])) {
      const TensorRef state = carry(loop, graph.ref(node));
      ends.insert(ends.end(), {state, state});
      entry->second = GraphData::node_of(state);
    }
    return entry->second;
  };
  for (int index = first; index < last; ++index) {
    Node node = graph.nodes[index];
    node.name.clear();
    for (int& input : node.inputs) input = copy_of(input);
    copies[index] = node.inputs.empty() ? index : GraphData::node_of(graph.append(std::move(node)));
  }
  for (TensorRef& result : results) result = graph.ref(copy_of(GraphData::node_of(result)));

  const TensorRef end = end_loop(ends);
  for (TensorRef& result : results)
    result = reshape(stack_steps(end, result, stacking_axis(result.shape())), result.shape());
  return results;
}

/// Pairs the results of the branches.
Tensors joined(const Graph& graph, Tensors then, const Tensors& otherwise, const Caller& caller,
               absl::FunctionRef<TensorRef(const Arg& then, const Arg& otherwise)> join) {
  if (then.size() != otherwise.size()) {
    const absl::Status cause = invalid("the branches give %d and %d results", then.size(), otherwise.size());
    return Tensors(then.size(), GraphData::of(graph).fail("cond", cause, caller));
  }
  for (size_t i = 0; i < then.size(); ++i) then[i] = join({then[i], caller}, {otherwise[i], caller});
  return then;
}

}  // namespace

Tensors cond(const Graph& graph, Dim condition, const Branch& then, const Branch& otherwise, Caller caller) {
  if (is_positive(condition).is_fixed()) return is_positive(condition) == 1 ? then() : otherwise();
  Tensors if_true = build_under(GraphData::of(graph), is_positive(condition), then);
  const Tensors if_false = build_under(GraphData::of(graph), 1 - is_positive(condition), otherwise);
  return joined(graph, std::move(if_true), if_false, caller,
                [&](const Arg& a, const Arg& b) { return choose(condition, a, b); });
}

Tensors cond(const Arg& condition, const Branch& then, const Branch& otherwise) {
  const TensorRef holds = is_true(condition);
  const Graph graph = holds.graph();
  if (!holds.valid() || GraphData::node_behind(holds).loops.empty())
    return cond(graph, size_from({holds, condition.caller()}), then, otherwise, condition.caller());

  Tensors if_true = build_as_loop(holds, then);
  const Tensors if_false = build_as_loop(1 - holds, otherwise);
  return joined(graph, std::move(if_true), if_false, condition.caller(), [&](const Arg& a, const Arg& b) {
    if (a.tensor().type() == b.tensor().type()) return where(holds, a, b);
    const absl::Status cause = invalid("within a loop, the branches cannot give %s and %s",
                                       a.tensor().type().to_string(), b.tensor().type().to_string());
    return GraphData::of(graph).fail("cond", cause, condition.caller());
  });
}

}  // namespace lazuli
