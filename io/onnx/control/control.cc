// If, Loop and Scan.
#include <onnx/onnx_pb.h>

#include "lazuli/graph/graph_data.h"
#include "lazuli/io/onnx/control/loops.h"
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

Outputs translate_if(In in) {
  const Value condition = reshaped(in[0], {});
  const auto translate_branch = [&](bool holds) {
    return in.get<Subgraph>(holds ? "then_branch" : "else_branch").translate({}, {});
  };
  if (const std::optional<Exact> known = condition.uniform()) return translate_branch(*known != 0);

  std::vector<Type> types;
  const auto branch = [&](bool holds) -> Branch {
    return [&, holds] {
      Tensors tensors;
      types.clear();
      for (const Value& output : translate_branch(holds)) {
        if (output.sequence) refuse("a branch that depends on the data cannot give a sequence");
        tensors.push_back(unmerged(output).tensor());
        types.push_back(output.type());
      }
      return tensors;
    };
  };
  const Tensors results = cond(condition.tensor(), branch(true), branch(false));
  require(GraphData::of(in.graph).failure);
  std::vector<Value> outputs;
  outputs.reserve(results.size());
  for (size_t i = 0; i < results.size(); ++i) outputs.emplace_back(types[i], results[i]);
  return outputs;
}

Outputs translate_loop(In in) {
  if (const std::optional<std::vector<Value>> bags = loop_as_embedding_bag(in)) return *bags;
  try {
    return loop_as_scan(in);
  } catch (const Refusal& as_scan) {
    if (as_scan.code == absl::StatusCode::kResourceExhausted) throw;
    GraphData::of(in.graph).failure = absl::OkStatus();
    try {
      return unrolled_loop(in);
    } catch (const Refusal& unrolled) {
      refuse("as a loop, %s; and step by step, %s", as_scan.what(), unrolled.what());
    }
  }
}

/// The inputs are the state and then the sequences, and the outputs the state and then the stacks. Each sequence and
/// stack has its own axis and direction.
Outputs translate_scan(In in) {
  if (in.opset < 9) refuse("the batched form of opset 8 is not supported");
  const std::vector<Value> inputs = in.all_inputs();
  const int64_t sequence_count = in.integer("num_scan_inputs");
  if (sequence_count < 1 || sequence_count > std::ssize(inputs))
    refuse("it cannot scan %d of its inputs", sequence_count);
  const size_t state_count = inputs.size() - sequence_count;

  const auto setting = [&](const char* name, size_t position) {
    const auto values = in.get<Sizes>(name, Sizes(1, 0));
    return position < values.size() ? values[position] : 0;
  };
  const auto directed = [](const Value& x, int64_t direction) {
    return direction == 0 ? x : sliced(x, 0, x.size(0) - 1, x.size(0), -1);
  };

  Tensors state;
  Tensors sequences;
  for (const Value& x : inputs) {
    const size_t position = sequences.size();
    if (state.size() < state_count) {
      state.push_back(x.tensor());
      continue;
    }
    const Value steps =
        directed(moved(x, x.axis(setting("scan_input_axes", position)), 0), setting("scan_input_directions", position));
    sequences.push_back((position == 0 ? steps : with_equal_size(steps, 0, sequences[0].shape().dim(0))).tensor());
  }

  std::vector<Value> of_step;
  const auto body = [&](const ScanStep& step) {
    std::vector<Value> given;
    given.reserve(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      given.push_back(inputs[i].rearranged_as(i < state_count ? step.state[i] : step.elements[i - state_count]));
    of_step = in.get<Subgraph>("body").translate(given, step.index);
    if (of_step.size() < state_count) refuse("its body does not give all of its state");
    StepResults results;
    for (size_t i = 0; i < of_step.size(); ++i) {
      if (of_step[i].sequence) refuse("its body gives a sequence");
      if (i < state_count) results.state.push_back(as_next_state(of_step[i], given[i]));
      if (i >= state_count) results.outputs.push_back(unmerged(of_step[i]).tensor());
    }
    return results;
  };
  const ScanResults results = scan(state, sequences, body);

  std::vector<Value> outputs;
  outputs.reserve(of_step.size());
  for (size_t i = 0; i < state_count; ++i) outputs.push_back(inputs[i].rearranged_as(results.state[i]));
  for (size_t i = 0; i < results.outputs.size(); ++i) {
    const Value stack =
        directed(of_step[state_count + i].rearranged_as(results.outputs[i]), setting("scan_output_directions", i));
    outputs.push_back(moved(stack, 0, stack.axis(setting("scan_output_axes", i))));
  }
  return outputs;
}

constexpr auto kControlOperators = std::to_array<Operator>({
    {"If", translate_if, "else_branch then_branch"},
    {"Loop", translate_loop, "body"},
    {"Scan", translate_scan,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions"},
});

}  // namespace

std::span<const Operator> control_operators() { return kControlOperators; }

}  // namespace lazuli::onnx_import
