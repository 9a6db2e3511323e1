// The few operations that graphs and autodiff need themselves. All others are in ops/.
#pragma once

#include <optional>
#include <vector>

#include "lazuli/graph/graph_data.h"

namespace lazuli {

/// The output is the input.
class Copy : public DeviceOperation {
 public:
  explicit Copy(std::string name = "Copy") : DeviceOperation(std::move(name), Attributes()) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;
  bool takes_narrow_operands() const override { return true; }
};

/// A copy through which the gradient passes.
class Identity final : public Copy {
 public:
  Identity() : Copy("Identity") {}
};

/// A copy through which it does not.
class StopGradient final : public Copy {
 public:
  StopGradient() : Copy("StopGradient") {}
};

/// A copy of something that depends on free dimensions. What is computed from it is computed in each run, and is not
/// kept as if it were a weight.
class EachRun final : public Copy {
 public:
  EachRun() : Copy("EachRun") {}
};

/// One result of a TupleOperation's node, which is its input, like XLA's get-tuple-element. No other node reads a
/// tuple. Lowering gives it that result's tensor as its input, and so it becomes a copy that planning removes.
class GetResult final : public DeviceOperation {
 public:
  explicit GetResult(int index) : DeviceOperation("GetResult", Attributes{{"", index}}), index_(index) {}

  int index() const { return index_; }
  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return Copy().result_type(inputs); }
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;

 private:
  int index_;
};

/// A tensor with `value` in every element.
TensorRef add_constant(GraphData& graph, Exact value, const TensorType& type);
/// The primitive of such a node.
std::shared_ptr<const DeviceOperation> make_constant(Exact value, const TensorType& type);

/// A scalar whose value is a size that is not fixed.
TensorRef add_size_constant(GraphData& graph, Dim size, const TensorType& type);
/// The value of a node that add_constant made, before it is rounded to the node's type.
std::optional<Exact> constant_value(const Node& node);

/// A second node for the same values, which can have a name of its own.
TensorRef identity(const Arg& x);

/// The first node on the way back from `node` that is no copy.
int behind_copies(const GraphData& graph, int node);

/// The gradient rule of an operation that leaves values as they are, or is to be treated so.
TensorRef pass_gradient(const Backward& backward);

/// The sum of two gradients of one tensor. Lowering may have one accumulate into the other.
TensorRef add_gradients(const TensorRef& a, const TensorRef& b);
bool adds_gradients(const Node& node);

/// Adds a GetResult node for each result of `tuple`.
std::vector<TensorRef> results_of(const TensorRef& tuple);

/// The name of an i32 input of two elements, which a Program binds itself. The first is a hash of the seed and the
/// step, and the second is the number of the batch's first sample.
inline constexpr const char* kRandomKeyName = "lazuli.random";
/// That input, which is added when it is first asked for.
TensorRef random_key(GraphData& graph);

}  // namespace lazuli
