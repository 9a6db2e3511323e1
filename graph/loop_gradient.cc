#include "lazuli/graph/loop_gradient.h"

#include <unordered_map>

#include "lazuli/base/status.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/loop.h"

namespace lazuli {
namespace {

using GradientParts = std::vector<std::pair<int, TensorRef>>;

class BackwardLoop {
 public:
  BackwardLoop(GraphData& graph, int end, const BackwardSweep::Plan& outer)
      : graph_(graph), forward_(graph, end), outer_(outer), first_new_node_(graph.size()) {}

  absl::StatusOr<GradientParts> build(const std::map<int, TensorRef>& of_results) {
    if (forward_.length == 0) return without_steps(of_results);
    const TensorRef end = graph_.ref(forward_.end);
    const bool skips_steps = forward_.count != kNoNode || forward_.proceeds != kNoNode;
    loop_ = begin_loop(end.graph(), forward_.length, !forward_.reverse, skips_steps ? end : TensorRef());

    // Sweep through the forward body, as far as its states, its slices and its invariants.
    const auto wants = [&](int node) { return is_in_body(node) || outer_.wants(node); };
    const auto is_boundary = [&](int node) { return !is_in_body(node) || is_own<Carry, StepSlice>(node); };
    const BackwardSweep::Plan plan = {wants, is_boundary, is_boundary, outer_.depth + 1};
    BackwardSweep sweep(graph_, plan);
    const std::map<int, TensorRef> states = seed(sweep, of_results);
    LZ_RETURN_IF_ERROR(graph_.failure);
    LZ_ASSIGN_OR_RETURN(auto found, sweep.run());
    for (auto& [node, gradient] : found) gradient = in_backward_step(gradient);

    std::vector<TensorRef> inputs = {loop_};
    for (const auto& [carry_node, gradient] : states)
      inputs.insert(inputs.end(), {gradient, found.contains(carry_node) ? found[carry_node] : zeros_like(carry_node)});
    const TensorRef backward_end = end_loop(inputs);

    GradientParts parts;
    const auto add_part = [&](int node, const auto& make) {
      if (outer_.wants(node)) parts.emplace_back(node, make());
    };
    for (const auto& state : states)
      add_part(graph_.nodes[state.first].inputs[1], [&] { return final_state(backward_end, state.second); });
    for (const auto& entry : found) {
      const TensorRef& gradient = entry.second;
      if (!is_in_body(entry.first)) {
        add_part(entry.first, [&] { return sum_steps(backward_end, gradient); });
      } else if (const auto* const slice = operation_as<StepSlice>(graph_.nodes[entry.first])) {
        add_part(graph_.nodes[entry.first].inputs[1],
                 [&] { return stack_steps(backward_end, gradient, slice->axis()); });
      }
    }
    LZ_RETURN_IF_ERROR(within("the gradient of a loop", graph_.failure));
    return parts;
  }

 private:
  bool is_in_body(int node) const { return is_in_loop(graph_.nodes[node], forward_.begin); }

  /// Whether the node is one of these parts of the forward loop itself, and not of one within it.
  template <typename... Classes>
  bool is_own(int node) const {
    return is_a<Classes...>(graph_.nodes[node]) && loop_of(graph_, graph_.nodes[node]) == forward_.begin;
  }

  TensorRef zeros_like(int node) { return add_constant(graph_, 0, TensorType(graph_.nodes[node].type)); }

  /// The carry of which `result` is the final state, or kNoNode if it is another kind of result.
  int carry_behind(int result) const {
    const Node& node = graph_.nodes[result];
    return is_a<FinalState>(node) ? behind_copies(graph_, node.inputs[1]) : kNoNode;
  }

  /// Each final state is then the initial one.
  GradientParts without_steps(const std::map<int, TensorRef>& of_results) const {
    GradientParts parts;
    for (const auto& [result, gradient] : of_results) {
      if (const int state = carry_behind(result); state != kNoNode)
        parts.emplace_back(graph_.nodes[state].inputs[1], gradient);
    }
    return parts;
  }

  /// Gives the sweep the gradients that come into one step. Returns the backward state for each forward one of floats.
  std::map<int, TensorRef> seed(BackwardSweep& sweep, const std::map<int, TensorRef>& of_results) {
    std::map<int, TensorRef> states;
    for (const auto& [result, gradient] : of_results) {
      const int value = graph_.nodes[result].inputs[1];
      if (const int state = carry_behind(result); state != kNoNode) {
        states[state] = states.contains(state) ? add_gradients(states[state], gradient) : gradient;
      } else if (const auto* const stack = operation_as<StackSteps>(graph_.nodes[result])) {
        sweep.accumulate(value, step_slice(loop_, gradient, stack->axis()));
      } else {
        sweep.accumulate(value, gradient);
      }
    }
    for (const auto& [state, next] : forward_.states) {
      if (!is_float(graph_.nodes[state].type.dtype)) continue;
      const TensorRef last = states.contains(state) ? states[state] : zeros_like(state);
      sweep.accumulate(next, states[state] = carry(loop_, last));
    }
    return states;
  }

  /// Whether a node of the forward body has to be stored. A new node is one too if it only picks a result of an old
  /// one.
  bool is_stored(int index) const {
    const Node& node = graph_.nodes[index];
    if (index < first_new_node_) return !node.operation->is_elementwise;
    return (is_a<GetResult>(node) || is_loop_result(node)) && node.inputs[0] < first_new_node_;
  }

  /// The value that a stored node had in the forward step which the backward one is at.
  TensorRef recalled(int index) {
    if (index == forward_.begin) return loop_;
    const TensorRef value = graph_.ref(index);
    if (is_own<StepSlice>(index))
      return step_slice(loop_, GraphData::input_of(value, 1), operation_as<StepSlice>(value)->axis());
    const int axis = stacking_axis(value.shape());
    return step_slice(loop_, stack_steps(graph_.ref(forward_.end), value, axis), axis);
  }

  /// The gradient rules have read the forward body's own nodes. This copies `gradient` so that it reads none.
  TensorRef in_backward_step(const TensorRef& gradient) {
    const auto is_done = [&](int node) { return !is_in_body(node) || copies_.contains(node); };
    const auto copy_of = [&](int node) { return is_in_body(node) ? copies_.at(node) : node; };

    for (std::vector waiting = {GraphData::node_of(gradient)}; !waiting.empty() && graph_.failure.ok();) {
      const int index = waiting.back();
      if (is_done(index)) {
        waiting.pop_back();
      } else if (is_stored(index)) {
        copies_[index] = GraphData::node_of(recalled(index));
      } else if (Node node = graph_.nodes[index]; std::ranges::all_of(node.inputs, is_done)) {
        node.name.clear();
        for (int& input : node.inputs) input = copy_of(input);
        copies_[index] = GraphData::node_of(graph_.append(std::move(node)));
      } else {
        waiting.insert(waiting.end(), node.inputs.begin(), node.inputs.end());
      }
    }
    return graph_.ref(graph_.failure.ok() ? copy_of(GraphData::node_of(gradient)) : kNoNode);
  }

  GraphData& graph_;
  LoopParts forward_;
  const BackwardSweep::Plan& outer_;
  int first_new_node_;
  TensorRef loop_;
  /// For nodes that depend on the forward loop, what stands for them in the backward one.
  std::unordered_map<int, int> copies_;
};

}  // namespace

absl::StatusOr<GradientParts> add_backward_loop(GraphData& graph, int end, const std::map<int, TensorRef>& of_results,
                                                const BackwardSweep::Plan& outer) {
  if (outer.depth >= kMaxLoopDepth) return invalid("loops may lie %d deep within each other", kMaxLoopDepth);
  return BackwardLoop(graph, end, outer).build(of_results);
}

}  // namespace lazuli
