// Loops. The body of one is not a graph of its own. It consists of the ordinary nodes that depend on its `loop` node,
// so files, shape rules and passes need to know nothing about it, and all else is computed before the loop:
//
//   t    = loop(length=5)                 the number of the step
//   h    = carry t, zeros                 the state: zeros in the first step, and then the last step's `next`
//   x_t  = step_slice(axis=1) t, x
//   next = tanh(x_t + h w)
//   end  = end_loop t, h, next            the number of steps that were taken
//   last = final_state end, h
//   all  = stack_steps(axis=1) end, next
//
// compiler/outline_loops.h moves the body into a program of its own. ops/control/scan.h has what users call.
#pragma once

#include <vector>

#include "lazuli/graph/graph_data.h"

namespace lazuli {

/// How deeply loops may lie within each other.
inline constexpr int kMaxLoopDepth = 16;

/// `count`, if it is valid, is an integer scalar up to `length`, and only the steps below it are taken.
TensorRef begin_loop(const Graph& graph, Dim length, bool reverse, const TensorRef& count = {},
                     const Caller& caller = {});
TensorRef carry(const Arg& loop, const Arg& initial);
/// The step's element along `axis`, which is removed.
TensorRef step_slice(const Arg& loop, const Arg& x, int64_t axis);
/// The inputs are the loop, then each carry with its next value, and last perhaps an i32 scalar. The loop ends after a
/// step in which that is 0.
TensorRef end_loop(const std::vector<TensorRef>& inputs, const Caller& caller = {});
TensorRef final_state(const Arg& end, const Arg& state);
/// The values of all steps, along a new axis. Those of steps that were not taken are 0.
TensorRef stack_steps(const Arg& end, const Arg& value, int64_t axis);
/// Their sum. Only gradients have it.
TensorRef sum_steps(const TensorRef& end, const TensorRef& value);

/// The axis on which to stack values of this shape for the compiler's own use. It leaves a batch in front.
inline int stacking_axis(const Shape& shape) { return shape.batched() ? 1 : 0; }

/// What the nodes above have in common. None is merged with another unless it has attributes.
class LoopOperation : public DeviceOperation {
 public:
  /// Outlining replaces the node.
  void emit(Recorder& /*recorder*/, Operands /*inputs*/, const Operand& /*output*/) const override {}

 protected:
  using DeviceOperation::DeviceOperation;
};

class LoopBegin final : public LoopOperation {
 public:
  LoopBegin(Dim length, bool reverse);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;

  Dim length() const { return length_; }
  bool is_reversed() const { return reverse_; }

 private:
  Dim length_;
  bool reverse_;
};

class Carry final : public LoopOperation {
 public:
  Carry() : LoopOperation("Carry") {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return inputs[1].type; }
};

/// Its kernel reads the element of step 0.
class StepSlice final : public LoopOperation {
 public:
  explicit StepSlice(int64_t axis) : LoopOperation("StepSlice", Attributes{{"axis", axis}}), axis_(axis) {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

  int64_t axis() const { return axis_; }

 private:
  int64_t axis_;
};

class LoopEnd final : public LoopOperation {
 public:
  LoopEnd() : LoopOperation("LoopEnd") {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
};

class FinalState final : public LoopOperation {
 public:
  FinalState() : LoopOperation("FinalState", Attributes()) {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return inputs[1].type; }
};

/// Its kernel writes the element of step 0.
class StackSteps final : public LoopOperation {
 public:
  StackSteps(int64_t axis, Dim length);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

  int64_t axis() const { return axis_; }

 private:
  int64_t axis_;
  Dim length_;
};

class SumSteps final : public LoopOperation {
 public:
  SumSteps() : LoopOperation("SumSteps", Attributes()) {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return inputs[1].type; }
};

/// Whether the node gives a value of a loop's body to what follows the loop.
inline bool is_loop_result(const Node& node) { return is_a<FinalState, StackSteps, SumSteps>(node); }

/// The loop that a node with one of these operations, other than LoopBegin, belongs to.
int loop_of(const GraphData& graph, const Node& node);

/// The parts of a loop, as nodes.
struct LoopParts {
  LoopParts(const GraphData& graph, int end_node);

  /// The next value of a carry, or kNoNode if the loop does not list it.
  int next_of(int state) const;

  int begin;
  int end;
  Dim length;
  bool reverse;
  /// These two may be kNoNode.
  int count = kNoNode;
  int proceeds = kNoNode;

  struct State {
    int carry;
    int next;
  };
  std::vector<State> states;
};

}  // namespace lazuli
