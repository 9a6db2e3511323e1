#include "lazuli/graph/basic_operations.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/device/kernel/recorder.h"

namespace lazuli {
namespace {

class Constant final : public FormulaOperation {
 public:
  Constant(Exact value, const TensorType& type)
      : FormulaOperation(
            "Constant",
            Attributes{{"", attribute_for(converted(value, type.dtype), type.dtype)}, {"", type.to_string()}}, 0),
        value_(value),
        type_(type) {}

  static Attribute attribute_for(Exact value, DType dtype) {
    return dtype == DType::kI64 ? Attribute(cast_element<int64_t>(value)) : Attribute(static_cast<double>(value));
  }

  /// As it was given, before it is rounded to the type.
  Exact value() const { return value_; }

  absl::StatusOr<TensorType> result_type(Operands /*inputs*/) const override { return type_; }
  Scalar formula(const Point& /*point*/) const override { return converted(value_, type_.dtype); }

 private:
  Exact value_;
  TensorType type_;
};

/// It only stands in a graph with free dimensions. Giving those their sizes turns it into a Constant.
class SizeConstant final : public DeviceOperation {
 public:
  SizeConstant(Dim size, const TensorType& type)
      : DeviceOperation("Constant", Attributes{{"", size}, {"", type.to_string()}}), type_(type) {}

  absl::StatusOr<TensorType> result_type(Operands /*inputs*/) const override { return type_; }
  void emit(Recorder& /*recorder*/, Operands /*inputs*/, const Operand& /*output*/) const override {}

 private:
  TensorType type_;
};

class AddGradients final : public FormulaOperation {
 public:
  AddGradients() : FormulaOperation("AddGradients", Attributes(), 2) {}
  Scalar formula(const Point& point) const override { return point[0] + point[1]; }
};

}  // namespace

absl::StatusOr<TensorType> Copy::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_count(inputs, 1));
  return inputs[0].type;
}

void Copy::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  recorder.copy(output.shape(), dense_view(inputs[0]), dense_view(output));
}

void GetResult::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  Copy().emit(recorder, inputs, output);
}

TensorRef add_constant(GraphData& graph, Exact value, const TensorType& type) {
  Operation operation = {
      "constant", {{"value", Constant::attribute_for(value, type.dtype)}}, std::make_shared<Constant>(value, type)};
  if (type.dtype != DType::kF32) operation.attributes.emplace_back("dtype", name_of(type.dtype));
  return graph.append({.type = type, .operation = std::make_shared<Operation>(std::move(operation))});
}

std::shared_ptr<const DeviceOperation> make_constant(Exact value, const TensorType& type) {
  return std::make_shared<Constant>(value, type);
}

TensorRef add_size_constant(GraphData& graph, Dim size, const TensorType& type) {
  Operation operation = {
      "constant", {{"value", size}, {"dtype", name_of(type.dtype)}}, std::make_shared<SizeConstant>(size, type)};
  return graph.append({.type = type, .operation = std::make_shared<Operation>(std::move(operation))});
}

std::optional<Exact> constant_value(const Node& node) {
  const auto* constant = operation_as<Constant>(node);
  return constant == nullptr ? std::nullopt : std::optional(constant->value());
}

TensorRef identity(const Arg& x) {
  return add_node({"identity", {}, std::make_shared<Identity>(), pass_gradient}, {x});
}

int behind_copies(const GraphData& graph, int node) {
  while (is_a<Identity, EachRun>(graph.nodes[node])) node = graph.nodes[node].inputs[0];
  return node;
}

TensorRef pass_gradient(const Backward& backward) { return backward.gradient; }

TensorRef add_gradients(const TensorRef& a, const TensorRef& b) {
  return add_builtin(std::make_shared<AddGradients>(), {a, b}, pass_gradient);
}

bool adds_gradients(const Node& node) { return is_a<AddGradients>(node); }

std::vector<TensorRef> results_of(const TensorRef& tuple) {
  GraphData& graph = *GraphData::of(tuple);
  const Node& node = GraphData::node_behind(tuple);
  // The node has passed this shape rule already.
  const TensorTypes types = *node.operation->primitive->result_types(graph.operands(node));

  std::vector<TensorRef> results;
  for (int index = 0; index < std::ssize(types); ++index) {
    const auto operation = std::make_shared<Operation>(Operation{.primitive = std::make_shared<GetResult>(index)});
    results.push_back(
        graph.append({.type = types[index], .inputs = {GraphData::node_of(tuple)}, .operation = operation}));
  }
  return results;
}

TensorRef random_key(GraphData& graph) {
  if (const auto found = graph.named.find(kRandomKeyName); found != graph.named.end()) return graph.ref(found->second);
  return graph.append({.kind = NodeKind::kInput, .type = {DType::kI32, {2}}, .name = kRandomKeyName});
}

}  // namespace lazuli
