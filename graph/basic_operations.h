// The few operations that the compiler itself needs. All others are in ops/.
#pragma once

#include <optional>

#include "lazuli/graph/graph_data.h"

namespace lazuli {

/// The output is the input.
class Copy final : public DeviceOperation {
 public:
  Copy() : DeviceOperation("Copy") {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;
};

/// A tensor with `value` in every element.
TensorRef add_constant(GraphData& graph, double value, const TensorType& type);
/// The value of a node that add_constant made.
std::optional<double> constant_value(const Node& node);

/// A second node for the same values, which can have a name of its own.
TensorRef identity(const Arg& x);

/// The sum of two gradients of one tensor. Lowering may have one accumulate into the other.
TensorRef add_gradients(const TensorRef& a, const TensorRef& b);
bool adds_gradients(const Node& node);

}  // namespace lazuli
