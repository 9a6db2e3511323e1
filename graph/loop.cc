#include "lazuli/graph/loop.h"

#include <algorithm>
#include <set>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/host_operations.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"

namespace lazuli {
namespace {

/// `whole` at position 0 of `axis`, over its other axes.
View first_element_along(int64_t axis, const Operand& whole) {
  View view = dense_view(whole);
  view.strides.erase(view.strides.begin() + from_front(axis, whole.shape()));
  return view;
}

/// The node of `argument`, if it is a T of `graph`. Otherwise kNoNode.
template <typename T>
int node_with(const GraphData& graph, const Arg& argument) {
  if (!argument.tensor().valid() || GraphData::of(argument.tensor()) != &graph) return kNoNode;
  const int node = behind_copies(graph, GraphData::node_of(argument.tensor()));
  return is_a<T>(graph.nodes[node]) ? node : kNoNode;
}

bool is_carry_of(const GraphData& graph, int loop, const Arg& argument) {
  const int node = node_with<Carry>(graph, argument);
  return node != kNoNode && loop_of(graph, graph.nodes[node]) == loop;
}

/// Adds a node whose first input has to be a T. `complete` checks it further, and gives it its primitive.
template <typename T>
TensorRef add_part_of_loop(Operation operation, absl::Span<const Arg> inputs,
                           absl::FunctionRef<absl::Status(const GraphData& graph, int first, Operation&)> complete) {
  const Graph owner = inputs[0].tensor().graph();
  GraphData& graph = GraphData::of(owner);
  for (const Arg& input : inputs) {
    if (!input.number() && graph.resolve(operation.name, input) == kNoNode) return graph.ref(kNoNode);
  }
  const int first = node_with<T>(graph, inputs[0]);
  const absl::Status status =
      first == kNoNode ? invalid("its first input must be %s", std::same_as<T, LoopBegin> ? "a loop" : "an end_loop")
                       : complete(graph, first, operation);
  return status.ok() ? add_node(std::move(operation), inputs) : graph.fail(operation.name, status, inputs[0].caller());
}

absl::Status check_is_outside(int loop, const Arg& x) {
  if (!x.tensor().valid() || !is_in_loop(GraphData::node_behind(x.tensor()), loop)) return absl::OkStatus();
  return invalid("its second input has to be computed before the loop");
}

}  // namespace

LoopBegin::LoopBegin(Dim length, bool reverse)
    : LoopOperation("LoopBegin", formatted("length=%s%s", length.to_string(), reverse ? ", reverse" : "")),
      length_(length),
      reverse_(reverse) {}

absl::StatusOr<TensorType> LoopBegin::result_type(Operands inputs) const {
  if (is_less(length_, 0) || is_less(kMaxLoopSteps, length_))
    return invalid("a loop has 0 to %d steps, not %s", kMaxLoopSteps, length_.to_string());
  TensorType scalar = {DType::kI32, {}};
  if (inputs.empty() || inputs[0].type == scalar) return scalar;
  return invalid("the count must be an integer scalar, not %s", inputs[0].type.to_string());
}

absl::StatusOr<TensorType> StepSlice::result_type(Operands inputs) const {
  LZ_ASSIGN_OR_RETURN(const int axis, resolve_axis(axis_, inputs[1].shape()));
  return TensorType{inputs[1].type.dtype, without_axis(inputs[1].shape(), axis)};
}

void StepSlice::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  recorder.copy(output.shape(), first_element_along(axis_, inputs[1]), dense_view(output));
}

absl::StatusOr<TensorType> LoopEnd::result_type(Operands inputs) const {
  for (size_t i = 1; i + 1 < inputs.size(); i += 2) {
    if (inputs[i].type == inputs[i + 1].type) continue;
    return invalid("state %d is %s, but its next value is %s", i / 2, inputs[i].type.to_string(),
                   inputs[i + 1].type.to_string());
  }
  TensorType scalar = {DType::kI32, {}};
  if (inputs.size() % 2 == 1 || inputs.back().type == scalar) return scalar;
  return invalid("the condition must be %s, not %s", scalar.to_string(), inputs.back().type.to_string());
}

StackSteps::StackSteps(int64_t axis, Dim length)
    : LoopOperation("StackSteps", Attributes{{"axis", axis}, {"length", attribute_of(length)}}),
      axis_(axis),
      length_(length) {}

absl::StatusOr<TensorType> StackSteps::result_type(Operands inputs) const {
  const Shape& value = inputs[1].shape();
  LZ_ASSIGN_OR_RETURN(const int axis, resolve_axis(axis_, with_axis(value, 0, 1)));
  return TensorType{inputs[1].type.dtype, with_axis(value, axis, length_)};
}

void StackSteps::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  recorder.copy(inputs[1].shape(), dense_view(inputs[1]), first_element_along(axis_, output));
}

TensorRef begin_loop(const Graph& graph, Dim length, bool reverse, const TensorRef& count, const Caller& caller) {
  const auto primitive = std::make_shared<LoopBegin>(length, reverse);
  Operation operation = {.name = "loop",
                         .attributes = {{"length", attribute_of(length)}, {"reverse", reverse}},
                         .primitive = primitive,
                         .loop_role = LoopRole::kOpens};
  if (GraphData::of(count) != nullptr) return add_indexed(0, std::move(operation), {{count, caller}});
  const absl::StatusOr<TensorType> type = primitive->result_type({});
  return type.ok() ? add_source(graph, std::move(operation), *type, caller)
                   : GraphData::of(graph).fail("loop", type.status(), caller);
}

TensorRef carry(const Arg& loop, const Arg& initial) {
  return add_part_of_loop<LoopBegin>(
      {"carry", {}, std::make_shared<Carry>()}, {loop, initial},
      [&](const GraphData&, int begin, Operation&) { return check_is_outside(begin, initial); });
}

TensorRef step_slice(const Arg& loop, const Arg& x, int64_t axis) {
  const auto check = [&](const GraphData& graph, int begin, Operation&) -> absl::Status {
    const Shape shape = x.tensor().shape();
    const Dim length = operation_as<LoopBegin>(graph.nodes[begin])->length();
    LZ_ASSIGN_OR_RETURN(const int resolved, resolve_axis(axis, shape));
    if (shape.dim(resolved) == length) return check_is_outside(begin, x);
    return invalid("axis %d of %s does not have the loop's length, %s", axis, shape.to_string(), length.to_string());
  };
  return add_part_of_loop<LoopBegin>({"step_slice", {{"axis", axis}}, std::make_shared<StepSlice>(axis)}, {loop, x},
                                     check);
}

TensorRef end_loop(const std::vector<TensorRef>& inputs, const Caller& caller) {
  std::vector<Arg> arguments;
  arguments.reserve(inputs.size());
  for (const TensorRef& input : inputs) arguments.emplace_back(input, caller);
  if (inputs.empty()) arguments.emplace_back(TensorRef(), caller);

  const auto check = [&](const GraphData& graph, int begin, Operation&) {
    std::set<int> states;
    for (size_t i = 1; i + 1 < inputs.size(); i += 2) {
      if (!is_carry_of(graph, begin, inputs[i]) || !states.insert(node_with<Carry>(graph, inputs[i])).second)
        return invalid("input %d must be a carry of the loop, and stand only once", i);
    }
    const bool ends_early = inputs.size() % 2 == 0;
    if (ends_early && operation_as<LoopBegin>(graph.nodes[begin])->is_reversed())
      return invalid("a loop in reverse cannot have a condition");
    return absl::OkStatus();
  };
  return add_part_of_loop<LoopBegin>(
      {.name = "end_loop", .primitive = std::make_shared<LoopEnd>(), .loop_role = LoopRole::kCloses}, arguments, check);
}

TensorRef final_state(const Arg& end, const Arg& state) {
  const auto check = [&](const GraphData& graph, int end_node, Operation&) {
    const bool is_listed = LoopParts(graph, end_node).next_of(node_with<Carry>(graph, state)) != kNoNode;
    return is_listed ? absl::OkStatus()
                     : invalid("its second input must be a carry that the first has a next value for");
  };
  return add_part_of_loop<LoopEnd>(
      {.name = "final_state", .primitive = std::make_shared<FinalState>(), .loop_role = LoopRole::kCloses},
      {end, state}, check);
}

TensorRef stack_steps(const Arg& end, const Arg& value, int64_t axis) {
  const auto complete = [&](const GraphData& graph, int end_node, Operation& operation) {
    operation.primitive = std::make_shared<StackSteps>(axis, LoopParts(graph, end_node).length);
    operation.attributes = *operation.primitive->attributes();
    return absl::OkStatus();
  };
  return add_part_of_loop<LoopEnd>({.name = "stack_steps", .loop_role = LoopRole::kCloses}, {end, value}, complete);
}

TensorRef sum_steps(const TensorRef& end, const TensorRef& value) {
  return add_node({.primitive = std::make_shared<SumSteps>(), .loop_role = LoopRole::kCloses}, {end, value});
}

int loop_of(const GraphData& graph, const Node& node) {
  const int first = behind_copies(graph, node.inputs[0]);
  return is_a<LoopEnd>(graph.nodes[first]) ? loop_of(graph, graph.nodes[first]) : first;
}

LoopParts::LoopParts(const GraphData& graph, int end_node)
    : begin(loop_of(graph, graph.nodes[end_node])),
      end(end_node),
      length(operation_as<LoopBegin>(graph.nodes[begin])->length()),
      reverse(operation_as<LoopBegin>(graph.nodes[begin])->is_reversed()) {
  if (!graph.nodes[begin].inputs.empty()) count = graph.nodes[begin].inputs[0];
  const auto& inputs = graph.nodes[end].inputs;
  if (inputs.size() % 2 == 0) proceeds = inputs.back();
  for (size_t i = 1; i + 1 < inputs.size(); i += 2) {
    // A state without elements has become a constant.
    const int state = behind_copies(graph, inputs[i]);
    if (is_a<Carry>(graph.nodes[state])) states.push_back({state, inputs[i + 1]});
  }
}

int LoopParts::next_of(int state) const {
  const auto found = std::ranges::find(states, state, &State::carry);
  return found == states.end() ? kNoNode : found->next;
}

}  // namespace lazuli
