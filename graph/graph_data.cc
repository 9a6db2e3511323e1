#include "lazuli/graph/graph_data.h"

#include <algorithm>
#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/rewrite.h"

namespace lazuli {
namespace {

/// The graph of the first argument that has one.
GraphData* graph_among(absl::Span<const Arg> arguments) {
  for (const Arg& argument : arguments) {
    if (GraphData* graph = GraphData::of(argument.tensor())) return graph;
  }
  return nullptr;
}

/// Adds `node` with `inputs` to their graph, with the type that `type_of` then finds.
template <typename TypeOf>
TensorRef add_checked(Node node, absl::Span<const Arg> inputs, TypeOf type_of) {
  const std::string call = kind_name(node);
  GraphData* const graph = graph_among(inputs);
  if (graph == nullptr) {
    const Caller caller = inputs.empty() ? Caller() : inputs[0].caller();
    return GraphData::of(Graph()).fail(call, invalid("at least one input must be a tensor of a graph"), caller);
  }
  // The compiler checks between its rules, which do not expect to fail halfway.
  if (const absl::Status room = graph->check_size(); !room.ok() && graph->rewriting == nullptr)
    return graph->fail(call, room, inputs[0].caller());
  const bool has_f64 =
      std::ranges::any_of(inputs, [](const Arg& input) { return input.tensor().dtype() == DType::kF64; });
  for (const Arg& input : inputs) {
    node.inputs.push_back(graph->resolve(call, input, has_f64 ? DType::kF64 : DType::kF32));
    if (node.inputs.back() == kNoNode) return graph->ref(kNoNode);
  }
  const absl::StatusOr<TensorType> type = type_of(node, graph->operands(node));
  const absl::Status status = type.ok() ? check_shape(type->shape) : type.status();
  if (!status.ok()) return graph->fail(call, status, inputs[0].caller());
  node.type = *type;
  return graph->rewriting != nullptr ? graph->rewriting->add(std::move(node)) : graph->append(std::move(node));
}

}  // namespace

absl::Status GraphData::check_size() const {
  if (size() <= kMaxNodes) return absl::OkStatus();
  return error(absl::StatusCode::kResourceExhausted,
               "a graph has at most %d nodes, also once its layers and gradients are expanded", kMaxNodes);
}

TensorRef GraphData::append(Node node) {
  const Node& added = nodes.emplace_back(std::move(node));
  if (!added.name.empty()) named.emplace(added.name, size() - 1);
  return ref(size() - 1);
}

void GraphData::name_internally(const std::string& name, const TensorRef& tensor) {
  const int node = node_of(tensor.name().empty() ? tensor : identity(tensor));
  nodes[node].name = name;
  named[name] = node;
}

TensorRef GraphData::fail(std::string_view call, const absl::Status& cause, const Caller& caller) {
  if (failure.ok()) {
    failure = within(call, cause);
    failed_at = caller;
  }
  return ref(kNoNode);
}

int GraphData::resolve(std::string_view call, const Arg& argument, DType number_type) {
  if (const std::optional<double> number = argument.number()) {
    const int constant = node_of(add_constant(*this, *number, {number_type, {}}));
    nodes[constant].is_number = true;
    return constant;
  }
  const TensorRef& tensor = argument.tensor();
  const GraphData* const owner = of(tensor);
  if (owner == this && tensor.valid()) return node_of(tensor);

  if (owner != nullptr && !tensor.valid() && failure.ok() && !owner->failure.ok()) {
    failure = owner->failure;
    failed_at = owner->failed_at;
  }
  const std::string subject = tensor.name().empty() ? tensor.type().to_string() : quote(tensor.name());
  fail(call,
       tensor.valid() ? invalid("the tensor %s belongs to another graph", subject) : invalid("a TensorRef is empty"),
       argument.caller());
  return kNoNode;
}

std::vector<bool> GraphData::ancestors(std::vector<int> roots) const {
  std::vector<bool> found(nodes.size());
  while (!roots.empty()) {
    const int node = roots.back();
    roots.pop_back();
    if (found[node]) continue;
    found[node] = true;
    roots.insert(roots.end(), nodes[node].inputs.begin(), nodes[node].inputs.end());
  }
  return found;
}

absl::InlinedVector<Operand, 4> GraphData::operands(const Node& node) const {
  absl::InlinedVector<Operand, 4> all;
  for (const int input : node.inputs) all.push_back({.tensor = input, .type = nodes[input].type});
  return all;
}

std::string kind_name(const Node& node) {
  if (node.kind == NodeKind::kOperation) {
    return node.operation->name.empty() ? node.operation->lowered->name() : node.operation->name;
  }
  if (node.kind == NodeKind::kGradient) return "gradient";
  return node.kind == NodeKind::kInput ? "input" : "parameter";
}

TensorRef add_node(Operation operation, absl::Span<const Arg> inputs) {
  return add_checked({.operation = std::make_shared<const Operation>(std::move(operation))}, inputs,
                     [](const Node& node, Operands operands) {
                       const Operation& added = *node.operation;
                       return added.lowered != nullptr ? added.lowered->result_type(operands)
                                                       : added.shape_rule(operands);
                     });
}

TensorRef add_composite(std::string name, Attributes attributes, absl::Span<const Arg> inputs, ShapeRule shape_rule,
                        RewriteRule rewrite) {
  return add_node({.name = std::move(name),
                   .attributes = std::move(attributes),
                   .rewrite = std::move(rewrite),
                   .shape_rule = std::move(shape_rule)},
                  inputs);
}

TensorRef gradient(const Arg& y, const Arg& x) {
  return add_checked({.kind = NodeKind::kGradient}, {y, x},
                     [](const Node&, Operands both) -> absl::StatusOr<TensorType> {
                       if (is_float(both[0].type.dtype) && is_float(both[1].type.dtype)) return both[1].type;
                       return invalid("both tensors must be f32 or f64, not %s and %s", both[0].type.to_string(),
                                      both[1].type.to_string());
                     });
}

}  // namespace lazuli
