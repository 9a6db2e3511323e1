#include "lazuli/graph/autodiff.h"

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

    for (int index = std::ranges::min(targets); index <= y; ++index) {
      const Node& node = graph.nodes[index];
      const bool can_have_gradient = is_float(node.type.dtype) || is_tuple(node);
      for (const int input : node.inputs) {
        if (can_have_gradient && leads_to_target_[input]) leads_to_target_[index] = true;
      }
    }
    accumulate(y, /*result=*/0, add_constant(graph, 1, graph.nodes[y].type));
  }

  absl::StatusOr<std::map<int, TensorRef>> run() {
    std::map<int, TensorRef> found;
    while (!pending_.empty()) {
      LZ_RETURN_IF_ERROR(graph_.check_size());
      const auto last = pending_.extract(std::prev(pending_.end()));
      if (is_target_[last.key()]) found[last.key()] = last.mapped()[0];
      LZ_RETURN_IF_ERROR(pass_to_inputs(last.key(), last.mapped()));
    }
    return found;
  }

 private:
  /// For each result of a node, its gradient so far.
  using Gradients = std::vector<TensorRef>;

  void accumulate(int node, int result, const TensorRef& part) {
    Gradients& sums = pending_[node];
    if (result >= std::ssize(sums)) sums.resize(result + 1);
    sums[result] = sums[result].valid() ? add_gradients(sums[result], part) : part;
  }

  /// What the gradient rule of a node is asked, except for `which`.
  Backward question_for(int index, const Gradients& gradients) {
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

  absl::Status pass_to_inputs(int index, const Gradients& gradients) {
    const Node node = graph_.nodes[index];  // This is a copy, because the graph grows below.
    if (const auto* const result = operation_as<GetResult>(node)) {
      accumulate(node.inputs[0], result->index(), gradients[0]);
      return absl::OkStatus();
    }
    if (node.operation == nullptr || !node.operation->gradient) return absl::OkStatus();

    Backward backward = question_for(index, gradients);
    for (backward.which = 0; backward.which < std::ssize(node.inputs); ++backward.which) {
      const int input = node.inputs[backward.which];
      if (!leads_to_target_[input]) continue;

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
  std::erase_if(targets, [y](int target) { return target > y; });
  if (targets.empty()) return std::map<int, TensorRef>();
  return BackwardSweep(graph, y, targets).run();
}

}  // namespace lazuli
