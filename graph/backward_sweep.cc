#include "lazuli/graph/backward_sweep.h"

#include "lazuli/base/status.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/loop.h"
#include "lazuli/graph/loop_gradient.h"

namespace lazuli {
namespace {

void add_to(TensorRef& sum, const TensorRef& part) { sum = sum.valid() ? add_gradients(sum, part) : part; }

}  // namespace

void BackwardSweep::accumulate(int node, const TensorRef& part, int result) {
  Gradients& sums = pending_[node];
  if (result >= std::ssize(sums)) sums.resize(result + 1);
  add_to(sums[result], part);
}

absl::StatusOr<std::map<int, TensorRef>> BackwardSweep::run() {
  std::map<int, TensorRef> found;
  while (!pending_.empty()) {
    LZ_RETURN_IF_ERROR(graph_.check_size());
    // Take the pending node with the highest index. All of its readers have been visited, so its gradient is whole.
    const auto last = pending_.extract(std::prev(pending_.end()));
    const int index = last.key();
    const Gradients& gradients = last.mapped();
    if (loop_results_.contains(index)) {
      LZ_RETURN_IF_ERROR(pass_through_loop(index));
      continue;
    }
    if (plan_.is_target(index)) add_to(found[index], gradients[0]);
    if (!plan_.stops_at(index)) LZ_RETURN_IF_ERROR(pass_to_inputs(index, gradients));
  }
  return found;
}

/// The argument for the gradient rule of a node. The caller sets `which`.
Backward BackwardSweep::rule_argument(int index, const Gradients& gradients) {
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

/// Calls the node's gradient rule (its vector-Jacobian product) for each input that is wanted.
absl::Status BackwardSweep::pass_to_inputs(int index, const Gradients& gradients) {
  const Node node = graph_.nodes[index];  // This is a copy, because the graph grows below.

  // A GetResult node has no rule. Its gradient is that of one result of the tuple.
  if (const auto* const result = operation_as<GetResult>(node)) {
    accumulate(node.inputs[0], gradients[0], result->index());
    return absl::OkStatus();
  }
  // Nor has a result of a loop. They wait for its end, which stands before them all.
  if (is_loop_result(node)) {
    const int end = behind_copies(graph_, node.inputs[0]);
    add_to(loop_results_[end][index], gradients[0]);
    pending_.try_emplace(end);
    return absl::OkStatus();
  }
  if (node.operation == nullptr || !node.operation->gradient) return absl::OkStatus();

  Backward backward = rule_argument(index, gradients);
  for (backward.which = 0; backward.which < std::ssize(node.inputs); ++backward.which) {
    const int input = node.inputs[backward.which];
    const bool can_have_gradient = is_float(graph_.nodes[input].type.dtype);
    if (!can_have_gradient || !plan_.wants(input)) continue;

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
    accumulate(input, part);
  }
  return absl::OkStatus();
}

absl::Status BackwardSweep::pass_through_loop(int end) {
  const auto results = loop_results_.extract(end);
  LZ_ASSIGN_OR_RETURN(const auto parts, add_backward_loop(graph_, end, results.mapped(), plan_));
  for (const auto& [node, part] : parts) accumulate(node, part);
  return absl::OkStatus();
}

}  // namespace lazuli
