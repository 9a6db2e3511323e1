#include "lazuli/graph/basic_operations.h"

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/device/kernel/recorder.h"

namespace lazuli {
namespace {

class Constant final : public FormulaOperation {
 public:
  Constant(double value, const TensorType& type)
      : FormulaOperation("Constant", exact_text(value, type.dtype) + ", " + type.to_string(), 0),
        value_(value),
        type_(type) {}

  double value() const { return value_; }
  absl::StatusOr<TensorType> result_type(Operands /*inputs*/) const override { return type_; }
  Scalar formula(const Point& /*point*/) const override { return value_; }

 private:
  double value_;
  TensorType type_;
};

class AddGradients final : public FormulaOperation {
 public:
  AddGradients() : FormulaOperation("AddGradients", "", 2) {}
  Scalar formula(const Point& point) const override { return point[0] + point[1]; }
};

TensorRef pass_through(const Backward& backward) { return backward.gradient; }

}  // namespace

absl::StatusOr<TensorType> Copy::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_count(inputs, 1));
  return inputs[0].type;
}

void Copy::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  recorder.copy(output.shape(), dense_view(inputs[0]), dense_view(output));
}

TensorRef add_constant(GraphData& graph, double value, const TensorType& type) {
  Operation operation = {"constant", {{"value", value}}, std::make_shared<Constant>(value, type)};
  if (type.dtype != DType::kF32) operation.attributes.emplace_back("dtype", name_of(type.dtype));
  return graph.append({.type = type, .operation = std::make_shared<Operation>(std::move(operation))});
}

std::optional<double> constant_value(const Node& node) {
  const auto* constant = lowered_as<Constant>(node);
  return constant == nullptr ? std::nullopt : std::optional(constant->value());
}

TensorRef identity(const Arg& x) { return add_node({"identity", {}, std::make_shared<Copy>(), pass_through}, {x}); }

TensorRef add_gradients(const TensorRef& a, const TensorRef& b) {
  return add_node({.lowered = std::make_shared<AddGradients>(), .gradient = pass_through}, {a, b});
}

bool adds_gradients(const Node& node) { return lowered_as<AddGradients>(node) != nullptr; }

}  // namespace lazuli
