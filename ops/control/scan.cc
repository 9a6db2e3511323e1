#include "lazuli/ops/control/scan.h"

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/loop.h"
#include "lazuli/ops/control/conditions.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/shape/broadcast.h"

namespace lazuli {
namespace {

absl::StatusOr<Dim> length_of(const Tensors& sequences, const ScanOptions& options) {
  if (options.length) return *options.length;
  if (sequences.empty()) return invalid("it needs a sequence or a length");
  LZ_ASSIGN_OR_RETURN(const int axis, resolve_axis(options.axis, sequences[0].shape()));
  return sequences[0].shape().dim(axis);
}

}  // namespace

ScanResults scan(const Tensors& initial, const Tensors& sequences,
                 const std::function<StepResults(const ScanStep&)>& body, const ScanOptions& options, Caller caller) {
  const Tensors& given = initial.empty() ? sequences : initial;
  const Graph graph = (given.empty() ? options.count : given[0]).graph();
  const auto fail = [&](const absl::Status& cause) { return GraphData::of(graph).fail("scan", cause, caller); };

  // After an error the body is still called, so that the caller gets as many results as it expects.
  const absl::StatusOr<Dim> length = length_of(sequences, options);
  ScanStep step = {.index = length.ok() ? begin_loop(graph, *length, options.reverse, options.count, caller)
                                        : fail(length.status())};
  const Arg loop = {step.index, caller};
  for (const TensorRef& value : initial) step.state.push_back(carry(loop, {value, caller}));
  for (const TensorRef& sequence : sequences)
    step.elements.push_back(step_slice(loop, {sequence, caller}, options.axis));

  StepResults next = body(step);
  if (next.state.size() != initial.size()) {
    const TensorRef failed = fail(invalid("the body gives %d states for %d", next.state.size(), initial.size()));
    next.state.assign(initial.size(), failed);
  }
  Tensors ends = {step.index};
  for (size_t i = 0; i < initial.size(); ++i) ends.insert(ends.end(), {step.state[i], next.state[i]});
  if (GraphData::of(next.proceeds) != nullptr) ends.push_back(is_true({next.proceeds, caller}));

  ScanResults results = {.steps = end_loop(ends, caller)};
  const Arg end = {results.steps, caller};
  for (const TensorRef& state : step.state) results.state.push_back(final_state(end, state));
  for (const TensorRef& output : next.outputs)
    results.outputs.push_back(stack_steps(end, {output, caller}, options.axis));
  return results;
}

Tensors while_loop(const Tensors& initial, const std::function<TensorRef(const Tensors& state)>& condition,
                   const std::function<Tensors(const Tensors& state)>& body, int64_t max_steps, Caller caller) {
  // The condition is carried as a last state, so that it is known afterwards why the loop has ended.
  const auto with_condition = [&](Tensors state) {
    state.push_back(is_true({condition(state), caller}));
    return state;
  };
  const auto step = [&](const ScanStep& current) -> StepResults {
    const Tensors next = with_condition(body({current.state.begin(), current.state.end() - 1}));
    return {.state = next, .proceeds = next.back()};
  };
  const Tensors start = with_condition(initial);
  const TensorRef count = start.back() * static_cast<Exact>(std::clamp<int64_t>(max_steps, 0, INT32_MAX));
  Tensors state = scan(start, {}, step, {.length = max_steps, .count = count}, caller).state;

  const TensorRef would_go_on = state.back();
  state.pop_back();
  for (TensorRef& value : state)
    value = unless(would_go_on, formatted("a loop has not ended after %d steps", max_steps), value);
  return state;
}

}  // namespace lazuli
