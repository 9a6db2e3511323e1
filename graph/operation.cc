#include "lazuli/graph/operation.h"

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli {
namespace {

/// The graph of the first argument that has one.
GraphData* graph_among(absl::Span<const Arg> arguments) {
  for (const Arg& argument : arguments) {
    if (GraphData* graph = GraphData::of(argument.tensor())) return graph;
  }
  return nullptr;
}

absl::StatusOr<TensorType> gradient_type(const TensorType& y, const TensorType& x) {
  if (is_float(y.dtype) && is_float(x.dtype)) return x;
  return invalid("both tensors must be f32 or f64, not %s and %s", y.to_string(), x.to_string());
}

/// Applies the node's shape rule. A tuple has the type of its first result.
absl::StatusOr<TensorType> infer_type(const Node& node, Operands inputs) {
  if (node.kind == NodeKind::kGradient) return gradient_type(inputs[0].type, inputs[1].type);

  const Operation& operation = *node.operation;
  LZ_ASSIGN_OR_RETURN(TensorType type, operation.composite != nullptr ? operation.composite->result_type(inputs)
                                                                      : operation.primitive->result_type(inputs));
  LZ_RETURN_IF_ERROR(check_shape(type.shape));
  return type;
}

/// Gives `node` its inputs and its type, and appends it to the graph of those inputs.
TensorRef add_checked(Node node, absl::Span<const Arg> inputs) {
  const std::string call = kind_name(node);
  const Caller caller = inputs.empty() ? Caller() : inputs[0].caller();
  GraphData* const graph = graph_among(inputs);
  if (graph == nullptr) {
    return GraphData::of(Graph()).fail(call, invalid("at least one input must be a tensor of a graph"), caller);
  }

  // A compiler pass checks the graph's size itself, between its rewrites, which are not written to fail halfway.
  const bool is_in_pass = graph->on_new_node != nullptr;
  if (const absl::Status room = graph->check_size(); !room.ok() && !is_in_pass) return graph->fail(call, room, caller);

  // Plain numbers among the arguments become constants: f64 if any tensor is f64, and otherwise f32.
  const auto is_f64 = [](const Arg& input) { return input.tensor().dtype() == DType::kF64; };
  const DType number_type = std::ranges::any_of(inputs, is_f64) ? DType::kF64 : DType::kF32;
  for (const Arg& input : inputs) {
    node.inputs.push_back(graph->resolve(call, input, number_type));
    if (node.inputs.back() == kNoNode) return graph->ref(kNoNode);
  }

  const absl::StatusOr<TensorType> type = infer_type(node, graph->operands(node));
  if (!type.ok()) return graph->fail(call, type.status(), caller);
  node.type = *type;

  const TensorRef added = graph->append(std::move(node));
  return is_in_pass ? graph->on_new_node(added) : added;
}

absl::Status check_results(const TensorRef& tuple, int count) {
  const Node& node = GraphData::node_behind(tuple);
  const auto inputs = GraphData::of(tuple)->operands(node);
  LZ_ASSIGN_OR_RETURN(const TensorTypes types, node.operation->primitive->result_types(inputs));
  if (std::ssize(types) != count) return invalid("it has %d results, not %d", types.size(), count);
  for (const TensorType& type : types) LZ_RETURN_IF_ERROR(check_shape(type.shape));
  return absl::OkStatus();
}

}  // namespace

TensorRef add_node(Operation operation, absl::Span<const Arg> inputs) {
  return add_checked({.operation = std::make_shared<const Operation>(std::move(operation))}, inputs);
}

TensorRef add_elementwise(Operation operation, absl::Span<const Arg> inputs) {
  operation.is_elementwise = true;
  return add_node(std::move(operation), inputs);
}

TensorRef add_builtin(std::shared_ptr<const DeviceOperation> primitive, absl::Span<const Arg> inputs,
                      GradientRule gradient) {
  return add_node({.primitive = std::move(primitive), .gradient = std::move(gradient)}, inputs);
}

TensorRef add_composite(std::string name, Attributes attributes, std::shared_ptr<const Composite> composite,
                        absl::Span<const Arg> inputs) {
  return add_node({.name = std::move(name), .attributes = std::move(attributes), .composite = std::move(composite)},
                  inputs);
}

std::vector<TensorRef> add_tuple(Operation operation, absl::Span<const Arg> inputs, int count) {
  TensorRef tuple = add_node(std::move(operation), inputs);
  if (tuple.valid()) {
    const absl::Status status = check_results(tuple, count);
    if (status.ok()) return results_of(tuple);
    tuple = GraphData::of(tuple)->fail(kind_name(GraphData::node_behind(tuple)), status, inputs[0].caller());
  }
  return std::vector(std::max(count, 0), tuple);
}

TensorRef gradient(const Arg& y, const Arg& x) { return add_checked({.kind = NodeKind::kGradient}, {y, x}); }

}  // namespace lazuli
