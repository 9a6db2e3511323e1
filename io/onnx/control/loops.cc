#include "lazuli/io/onnx/control/loops.h"

#include <onnx/onnx_pb.h>

#include "lazuli/device/kernel/host_operations.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/control/conditions.h"

namespace lazuli::onnx_import {
namespace {

constexpr int64_t kMaxUnrolledSteps = 1024;

class OnnxLoop {
 public:
  explicit OnnxLoop(In in)
      : in_(in),
        body_(in.get<Subgraph>("body")),
        has_condition_(in.has(1)),
        yes_(scalar_value(in.graph, Type::kBool, 1)),
        most_steps_(in.has(0) ? cast_to(reshaped(in[0], {}), Type::kInt64) : size_value(in.graph, INT32_MAX)),
        begins_(has_condition_ ? cast_to(reshaped(in[1], {}), Type::kBool) : yes_),
        initial_(in.inputs_from(2)) {
    if (body_.proto->output_size() < 1 + std::ssize(initial_)) refuse("its body does not give all of its state");
  }

  std::vector<Value> as_scan() {
    // Stacks for the most steps that any loop may have would not fit in memory. So a first loop only counts them.
    Dim length = bound_on_steps();
    if (length == kMaxLoopSteps && has_stacks()) {
      only_counts_ = true;
      length = measured(run_scan(length).back());
      only_counts_ = false;
    }
    return run_scan(length);
  }

  std::vector<Value> unrolled() const {
    const int64_t most = single_number(most_steps_).integer();
    std::vector<Value> state = initial_;
    std::vector<std::vector<Value>> stacks(body_.proto->output_size() - 1 - state.size());
    Value goes_on = begins_;
    for (int64_t step = 0; step < most && single_number(goes_on).plain() != 0; ++step) {
      if (step == kMaxUnrolledSteps) refuse("a loop whose sizes change may have %d steps", kMaxUnrolledSteps);
      state.insert(state.begin(), {size_value(in_.graph, step), yes_});
      const std::vector<Value> results = body_.translate(state, {});
      if (has_condition_) goes_on = results[0];
      state.assign(results.begin() + 1, results.end() - std::ssize(stacks));
      for (size_t i = 0; i < stacks.size(); ++i) {
        const Value& output = results[1 + state.size() + i];
        stacks[i].push_back(reshaped(output, with_axis(output.shape(), 0, 1)));
      }
    }
    for (const std::vector<Value>& stack : stacks) {
      if (stack.empty()) refuse("without a step, the shapes of its outputs are not known");
      state.push_back(concatenated(stack, 0));
    }
    return state;
  }

 private:
  bool has_stacks() const {
    return body_.proto->output_size() > 1 + std::ssize(initial_) ||
           std::ranges::any_of(initial_, [](const Value& x) { return x.sequence != nullptr; });
  }

  Dim measured(const Value& count) const { return single_number(in_.measurer->known(count)).whole(); }

  /// The length of the scan, of which it may leave steps out.
  Dim bound_on_steps() const {
    if (most_steps_.is_symbolic()) return max(single_number(most_steps_).whole(), 0);
    const Value limited = clamped(most_steps_, 0, kMaxLoopSteps);
    return limited.is_known() || in_.steps.empty() ? measured(limited) : kMaxLoopSteps;
  }

  /// What the body has given in a scan: its outputs after the state are the appended tensors, and then its own.
  StepResults translate_step(const ScanStep& step) {
    std::vector<Value> inputs = {cast_to(step.index, Type::kInt64), yes_};
    auto state = step.state.begin();
    for (const Value& initial : initial_)
      inputs.push_back(initial.sequence ? sequence_value(in_.graph, {.is_open = true})
                                        : initial.rearranged_as(*state++));
    const std::vector<Value> outputs = body_.translate(inputs, step.index);

    StepResults results;
    stacked_types_.clear();
    for (size_t i = 1; i < outputs.size(); ++i) {
      const bool is_state = i <= initial_.size();
      if (is_state && !initial_[i - 1].sequence) {
        results.state.push_back(as_next_state(outputs[i], inputs[i + 1]));
        continue;
      }
      const Sequence* const sequence = outputs[i].sequence.get();
      if (is_state != (sequence != nullptr) || (is_state && (!sequence->is_open || sequence->items.size() != 1)))
        refuse("each of its steps has to append one tensor to a sequence that it carries");
      const Value& stacked = is_state ? sequence->items[0] : outputs[i];
      results.outputs.push_back(unmerged(stacked).tensor());
      stacked_types_.push_back(stacked.type());
    }

    if (only_counts_) results.outputs.clear();

    const Value goes_on = has_condition_ ? cast_to(reshaped(outputs[0], {}), Type::kBool) : yes_;
    ends_early_ = goes_on.uniform() != 1;
    results.state.push_back(goes_on.tensor());
    if (ends_early_) results.proceeds = goes_on.tensor();
    return results;
  }

  /// The node's outputs, or if it only counts, the number of steps. The scan carries the condition as a last state.
  std::vector<Value> run_scan(Dim length) {
    Tensors state;
    for (const Value& initial : initial_) {
      if (!initial.sequence) state.push_back(unmerged(initial).tensor());
      if (initial.sequence &&
          (initial.sequence->is_open || initial.sequence->stack || !initial.sequence->items.empty()))
        refuse("a sequence that it carries has to start empty");
    }
    state.push_back(begins_.tensor());

    const Value all = size_value(in_.graph, length);
    const bool is_cut_short = begins_.uniform() != 1 || (!most_steps_.is_known() && !in_.steps.empty());
    const Value count =
        selected(begins_, binary(Opcode::kMin, binary(Opcode::kMax, most_steps_, 0), all), size_value(in_.graph, 0));
    const ScanResults results = scan(state, {}, [&](const ScanStep& step) { return translate_step(step); },
                                     {.length = length, .count = is_cut_short ? count.tensor() : TensorRef()});

    const Value steps = is_cut_short || ends_early_ ? cast_to(results.steps, Type::kInt64) : all;
    const Value is_unfinished =
        selected(binary(Opcode::kLess, all, most_steps_), results.state.back(), logical_not(yes_));
    const auto checked = [&](const TensorRef& x) {
      if (is_unfinished.uniform() == 0 || most_steps_.is_symbolic()) return x;
      return unless(is_unfinished.tensor(), formatted("a loop has not ended after %d steps", kMaxLoopSteps), x);
    };
    if (only_counts_) return {checked(steps.tensor())};

    std::vector<Value> outputs;
    outputs.reserve(initial_.size() + results.outputs.size());
    auto last = results.state.begin();
    size_t stack = 0;
    const auto next_stack = [&] {
      const Value whole(stacked_types_[stack], checked(results.outputs[stack]));
      ++stack;
      return sliced(whole, 0, 0, measured(steps));
    };
    for (const Value& initial : initial_)
      outputs.push_back(initial.sequence ? sequence_value(in_.graph, {.stack = next_stack()})
                                         : initial.rearranged_as(checked(*last++)));
    while (stack < results.outputs.size()) outputs.push_back(next_stack());
    return outputs;
  }

  In in_;
  Subgraph body_;
  bool has_condition_;
  Value yes_;
  Value most_steps_;
  Value begins_;
  std::vector<Value> initial_;

  bool only_counts_ = false;

  // What translating the body has shown.
  bool ends_early_ = false;
  std::vector<Type> stacked_types_;
};

}  // namespace

std::vector<Value> loop_as_scan(In in) { return OnnxLoop(in).as_scan(); }

std::vector<Value> unrolled_loop(In in) { return OnnxLoop(in).unrolled(); }

TensorRef as_next_state(const Value& next, const Value& current) {
  Value value = unmerged(next);
  if (next.sequence || value.rank() != current.rank()) refuse("a step changes the rank of its state");
  for (int axis = 0; axis < value.rank(); ++axis) value = with_equal_size(value, axis, current.size(axis));
  if (value.shape() != current.shape())
    refuse("a step changes its state from %s to %s", current.shape().to_string(), value.shape().to_string());
  return value.tensor();
}

}  // namespace lazuli::onnx_import
