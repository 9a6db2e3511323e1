#include "lazuli/device/kernel/host_operations.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recording.h"

namespace lazuli {
namespace {

/// The views of a host kernel only say which tensors it needs.
std::vector<View> whole_views(Operands operands) {
  std::vector<View> views;
  views.reserve(operands.size());
  for (const Operand& operand : operands) views.push_back(strided_view(operand, {}));
  return views;
}

/// The host cannot add to a tensor, so such a result goes through a temporary.
Operand overwritable(Recorder& recorder, const Operand& output) {
  return output.accumulate ? recorder.temporary(output.type) : output;
}

}  // namespace

void HostOperation::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  const Operand result = overwritable(recorder, output);
  Recording::of(recorder).record(make_kernel(KernelKind::kHost, {}, whole_views(inputs), whole_views({result})));
  if (output.accumulate) recorder.copy(output.shape(), dense_view(result), dense_view(output));
}

Loop::Loop(const LoopRange& range, LoopBody body)
    : TupleOperation("Loop", formatted("length=%d%s", range.length, range.reverse ? ", reverse" : "")),
      range_(range),
      body_(std::move(body)) {}

absl::StatusOr<TensorTypes> Loop::result_types(Operands /*inputs*/) const {
  const std::vector<TensorInfo>& tensors = body_.operations.tensors;
  TensorTypes types;
  for (const LoopBody::State& state : body_.states) types.push_back(tensors[state.next].type);
  for (const LoopBody::Sequence& stack : body_.stacked) types.push_back(tensors[stack.tensor].type);
  for (const int sum : body_.sums) types.push_back(tensors[sum].type);
  return types;
}

void Loop::emit_results(Recorder& recorder, Operands inputs, Operands outputs) const {
  Kernel kernel = make_kernel(KernelKind::kHost, {}, whole_views(inputs), whole_views(outputs));
  const size_t first_initial = body_.invariants.size() + body_.sliced.size();
  const size_t first_sum = body_.states.size() + body_.stacked.size();
  const bool may_skip_steps = range_.has_count || body_.proceeds;

  for (size_t i = 0; i < outputs.size(); ++i) {
    const Operand& output = outputs[i];
    if (i < body_.states.size()) {
      recorder.copy(output.shape(), dense_view(inputs[first_initial + i]), dense_view(output));
      kernel.outputs.push_back(strided_view(recorder.temporary(output.type), {}));
    } else if (i >= first_sum || may_skip_steps) {
      recorder.cleared(output);
    } else {
      continue;
    }
    // The loop starts from what has just been written there.
    kernel.inputs.push_back(kernel.outputs[i]);
  }
  Recording::of(recorder).record(std::move(kernel));
}

}  // namespace lazuli
