#include "lazuli/graph/operation.h"

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/element.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/free_dimensions.h"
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
  return invalid("both tensors must be floats, not %s and %s", y.to_string(), x.to_string());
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

  if (node.operation != nullptr && !is_in_pass) {
    const absl::Status known = check_dims_exist(*graph, node.operation->attributes);
    if (!known.ok()) return graph->fail(call, known, caller);
  }

  // Plain numbers among the arguments become constants of the last tensor that is of floats, or else f32.
  DType number_type = DType::kF32;
  for (const Arg& input : inputs) {
    if (input.tensor().valid() && is_float(input.tensor().dtype())) number_type = input.tensor().dtype();
  }
  for (const Arg& input : inputs) {
    node.inputs.push_back(graph->resolve(call, input, number_type));
    if (node.inputs.back() == kNoNode) return graph->ref(kNoNode);
  }

  const absl::StatusOr<TensorType> type = infer_type(*graph, node);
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
  for (const TensorType& type : types) LZ_RETURN_IF_ERROR(check_graph_shape(type.shape));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TensorType> infer_type(const GraphData& graph, const Node& node) {
  auto inputs = graph.operands(node);
  if (node.kind == NodeKind::kGradient) return gradient_type(inputs[0].type, inputs[1].type);

  const Operation& operation = *node.operation;
  if (operation.index_input && *operation.index_input < std::ssize(inputs)) {
    DType& indices = inputs[*operation.index_input].type.dtype;
    if (is_integer(indices)) indices = DType::kI32;
  }
  LZ_ASSIGN_OR_RETURN(TensorType type, operation.composite != nullptr ? operation.composite->result_type(inputs)
                                                                      : operation.primitive->result_type(inputs));
  LZ_RETURN_IF_ERROR(check_graph_shape(type.shape));
  return type;
}

Arg typed_like(const char* call, const Arg& argument, const Arg& other) {
  const TensorRef& tensor = other.tensor();
  if (!argument.number() || !tensor.valid()) return argument;
  if (!is_float(tensor.dtype()) && !keeps_meaning(*argument.number(), tensor.dtype())) {
    return GraphData::of(tensor)->fail(call,
                                       invalid("%s cannot be %s, as %s is", exact_text(*argument.number(), DType::kI64),
                                               with_article(tensor.dtype()), tensor.type().to_string()),
                                       argument.caller());
  }
  return {tensor.graph().constant(*argument.number(), tensor.dtype(), argument.caller()), argument.caller()};
}

TensorRef add_node(Operation operation, absl::Span<const Arg> inputs) {
  return add_checked({.operation = std::make_shared<const Operation>(std::move(operation))}, inputs);
}

TensorRef add_indexed(int index_input, Operation operation, absl::Span<const Arg> inputs) {
  operation.index_input = index_input;
  return add_node(std::move(operation), inputs);
}

TensorRef add_indexed_composite(int index_input, std::string name, Attributes attributes,
                                std::shared_ptr<const Composite> composite, absl::Span<const Arg> inputs) {
  return add_indexed(index_input,
                     {.name = std::move(name), .attributes = std::move(attributes), .composite = std::move(composite)},
                     inputs);
}

TensorRef add_source(const Graph& graph, Operation operation, const TensorType& type, const Caller& caller) {
  GraphData& data = GraphData::of(graph);
  absl::Status status = check_graph_shape(type.shape);
  if (data.on_new_node == nullptr) status.Update(check_dims_exist(data, operation.attributes));
  if (!status.ok()) return data.fail(operation.name, status, caller);
  return data.append({.type = type, .operation = std::make_shared<Operation>(std::move(operation))});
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
