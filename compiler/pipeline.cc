#include "lazuli/compiler/pipeline.h"

#include <unordered_set>

#include "lazuli/base/status.h"
#include "lazuli/graph/basic_operations.h"

namespace lazuli {
namespace {

/// A new result with the values of `tensor`.
int add_copy(OperationList& list, int tensor) {
  const int copy = list.add_tensor({.type = list.tensors[tensor].type, .role = TensorRole::kResult});
  list.steps.push_back({.operation = std::make_shared<Copy>(), .inputs = {tensor}, .outputs = {copy}});
  return copy;
}

}  // namespace

std::vector<int> roots_of(const GraphData& graph, const std::vector<int>& outputs) {
  std::vector<int> roots = outputs;
  for (const auto& [state, value] : graph.updates) roots.insert(roots.end(), {state, value});
  return roots;
}

absl::StatusOr<Lowered> compile_graph(const Graph& graph, const std::vector<int>& outputs, const CompileMode& mode) {
  const GraphData& data = GraphData::of(graph);
  LZ_ASSIGN_OR_RETURN(Rooted rooted, expand({graph, roots_of(data, outputs)}, mode));
  if (mode.optimize) rooted = simplify(rooted);
  Lowered lowered = lower(rooted, mode.optimize);

  // An output has to outlast a change to what it was read from, and new state must serve its one update alone.
  OperationList& list = lowered.operations;
  const auto is_external = [&](int tensor) { return list.tensors[tensor].role == TensorRole::kExternal; };
  std::unordered_set<int> claimed;
  for (int& output : std::span(lowered.roots).first(outputs.size())) {
    if (is_external(output)) output = add_copy(list, output);
    claimed.insert(output);
  }
  for (size_t i = outputs.size(); i < lowered.roots.size(); i += 2) {
    const int state = lowered.roots[i];
    const int value = lowered.roots[i + 1];
    list.updates.push_back(
        {state, is_external(value) || !claimed.insert(value).second ? add_copy(list, value) : value});
  }
  lowered.roots.resize(outputs.size());
  return lowered;
}

}  // namespace lazuli
