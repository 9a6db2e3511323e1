#include "lazuli/graph/autodiff.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/graph/basic_operations.h"

namespace lazuli {
namespace {

/// Visits the nodes that `y` depends on, from the last to the first. By then all readers of a node have added their
/// parts to its gradient.
class BackwardSweep {
 public:
  BackwardSweep(GraphData& graph, int y, const std::vector<int>& targets)
      : graph_(graph), is_target_(y + 1), leads_to_target_(y + 1) {
    for (const int target : targets) is_target_[target] = leads_to_target_[target] = true;

    // Mark the nodes that depend on a target, since only they need a gradient. Inputs stand before their readers, so
    // one pass in order finds them all.
    for (int index = std::ranges::min(targets); index <= y; ++index) {
      const Node& node = graph.nodes[index];
      const bool can_have_gradient = is_float(node.type.dtype) || is_tuple(node);
      for (const int input : node.inputs) {
        if (can_have_gradient && leads_to_target_[input]) leads_to_target_[index] = true;
      }
    }

    // Seed the sweep: the gradient of sum(y) with respect to y is all ones.
    accumulate(y, /*result=*/0, add_constant(graph, 1, graph.nodes[y].type));
  }

  absl::StatusOr<std::map<int, TensorRef>> run() {
    std::map<int, TensorRef> found;
    while (!pending_.empty()) {
      LZ_RETURN_IF_ERROR(graph_.check_size());

      // Take the pending node with the highest index. All of its readers have been visited, so its gradient is whole.
      const auto last = pending_.extract(std::prev(pending_.end()));
      const int index = last.key();
      const Gradients& gradients = last.mapped();

      if (is_target_[index]) found[index] = gradients[0];
      LZ_RETURN_IF_ERROR(pass_to_inputs(index, gradients));
    }
    return found;
  }

 private:
  /// For each result of a node, its gradient so far.
  using Gradients = std::vector<TensorRef>;

  /// Adds `part` to the gradient of one result of a node. Only a tuple has results other than 0.
  void accumulate(int node, int result, const TensorRef& part) {
    Gradients& sums = pending_[node];
    if (result >= std::ssize(sums)) sums.resize(result + 1);
    sums[result] = sums[result].valid() ? add_gradients(sums[result], part) : part;
  }

  /// The argument for the gradient rule of a node. The caller sets `which`.
  Backward rule_argument(int index, const Gradients& gradients) {
    const TensorRef output = graph_.ref(index);
    Backward backward = {.inputs = inputs_of(output)};
    if (is_tuple(graph_.nodes[index])) {
      backward.outputs = results_of(output);
      backward.gradients = gradients;
      backward.gradients.resize(backward.outputs.size());
    } else {
      backward.output = output;
      backward.gradient = gradients[0];
    }
    return backward;
  }

  /// Calls the node's gradient rule (its vector-Jacobian product) for each input that leads to a target.
  absl::Status pass_to_inputs(int index, const Gradients& gradients) {
    const Node node = graph_.nodes[index];  // This is a copy, because the graph grows below.

    // A GetResult node has no rule. Its gradient is that of one result of the tuple.
    if (const auto* const result = operation_as<GetResult>(node)) {
      accumulate(node.inputs[0], result->index(), gradients[0]);
      return absl::OkStatus();
    }

    if (node.operation == nullptr || !node.operation->gradient) return absl::OkStatus();

    Backward backward = rule_argument(index, gradients);
    for (backward.which = 0; backward.which < std::ssize(node.inputs); ++backward.which) {
      const int input = node.inputs[backward.which];
      if (!leads_to_target_[input]) continue;

      const Subject subject = graph_.subject_of(input);
      graph_.subject_of_new_nodes = {subject.name.empty() ? graph_.subject_of(index).name : subject.name,
                                     Subject::Part::kGradient};
      const TensorRef part = node.operation->gradient(backward);
      LZ_RETURN_IF_ERROR(within("the gradient of " + kind_name(node), graph_.failure));
      if (!part.valid()) continue;
      if (part.type() != backward.input().type()) {
        return error(absl::StatusCode::kInternal, "the gradient rule of %s gave %s for an input of %s", kind_name(node),
                     part.type().to_string(), backward.input().type().to_string());
      }
      accumulate(input, /*result=*/0, part);
    }
    return absl::OkStatus();
  }

  GraphData& graph_;
  std::vector<bool> is_target_;
  /// For each node, whether a gradient can flow from it to a target.
  std::vector<bool> leads_to_target_;
  /// The nodes that have received a gradient, and have yet to pass it on.
  std::map<int, Gradients> pending_;
};

}  // namespace

absl::StatusOr<std::map<int, TensorRef>> add_backward_sweep(GraphData& graph, int y, std::vector<int> targets) {
  // A node that was added after y cannot be one that y depends on.
  std::erase_if(targets, [y](int target) { return target > y; });
  if (targets.empty()) return std::map<int, TensorRef>();
  const absl::Cleanup restore_subject = [&graph, before = graph.subject_of_new_nodes] {
    graph.subject_of_new_nodes = before;
  };
  return BackwardSweep(graph, y, targets).run();
}

}  // namespace lazuli
