#include "lazuli/graph/graph.h"

#include <algorithm>
#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/free_dimensions.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli {
namespace {

absl::Status check_name(const GraphData& graph, std::string_view name) {
  if (name.empty()) return invalid("a name cannot be empty");
  // The safetensors format reserves "__metadata__".
  if (name.starts_with(kReservedPrefix) || name == "__metadata__")
    return invalid("the name %s is reserved", quote(name));
  if (graph.named.contains(std::string(name))) return invalid("the name %s is taken", quote(name));
  return absl::OkStatus();
}

absl::Status check_leaf(const GraphData& graph, const Node& leaf) {
  LZ_RETURN_IF_ERROR(check_name(graph, leaf.name));
  LZ_RETURN_IF_ERROR(check_graph_shape(leaf.type.shape));
  if (leaf.kind == NodeKind::kInput) {
    for (const Dim size : leaf.type.shape.sizes()) {
      if (!size.is_fixed() && size.name().empty())
        return invalid("the sizes of an input are numbers and names, unlike %s", size.to_string());
      if (graph.measurement_of(size) != kNoNode)
        return invalid("the size of %s is computed, so no input can have it", quote(size.name()));
    }
    return absl::OkStatus();
  }

  if (!leaf.type.shape.is_fixed())
    return invalid("a parameter can have no batch or other free dimension, unlike %s", leaf.type.to_string());
  LZ_RETURN_IF_ERROR(check_shape(leaf.type.shape));
  if (!is_float(leaf.type.dtype) &&
      (leaf.init.kind != Init::Kind::kConstant || !keeps_meaning(leaf.init.value, leaf.type.dtype)))
    return invalid("a parameter of %s has to start from a constant of that type", name_of(leaf.type.dtype));
  if (leaf.init.kind != Init::Kind::kConstant && (leaf.init.value < 0 || !std::isfinite(leaf.init.value))) {
    return invalid("a random initialiser needs a finite scale from 0, not %g", leaf.init.value);
  }
  return absl::OkStatus();
}

absl::Status check_state(const GraphData& graph, int input, const Node& next) {
  const Node& state = graph.nodes[input];
  if (state.kind != NodeKind::kInput) return invalid("only an input can be state");
  if (graph.is_kept(input)) return invalid("%s is state already", quote(state.name));
  const auto fits = [](Dim own, Dim of_next) { return own == of_next || (!own.is_fixed() && own != kBatch); };
  if (state.type.dtype == next.type.dtype &&
      std::ranges::equal(state.type.shape.sizes(), next.type.shape.sizes(), fits))
    return absl::OkStatus();
  return invalid("%s is %s, so its next value cannot be %s", quote(state.name), state.type.to_string(),
                 next.type.to_string());
}

TensorRef add_leaf(GraphData& graph, Node leaf, const Caller& caller) {
  const absl::Status status = check_leaf(graph, leaf);
  return status.ok() ? graph.append(std::move(leaf)) : graph.fail(kind_name(leaf), status, caller);
}

std::vector<TensorRef> nodes_of_kind(GraphData& graph, NodeKind kind) {
  std::vector<TensorRef> found;
  for (int node = 0; node < graph.size(); ++node) {
    if (graph.nodes[node].kind == kind) found.push_back(graph.ref(node));
  }
  return found;
}

}  // namespace

TensorType TensorRef::type() const { return valid() ? graph_->nodes[node_].type : TensorType(); }
std::string TensorRef::name() const { return valid() ? graph_->nodes[node_].name : ""; }
bool TensorRef::trainable() const { return valid() && graph_->nodes[node_].trainable; }
Graph TensorRef::graph() const { return graph_ != nullptr ? Graph(graph_) : Graph(); }

Graph::Graph() : data_(std::make_shared<GraphData>()) {}
Graph Graph::clone() const { return Graph(std::make_shared<GraphData>(*data_)); }

TensorRef Graph::input(std::string_view name, const Shape& shape, DType dtype, Caller caller) {
  return add_leaf(*data_, {.kind = NodeKind::kInput, .type = {dtype, shape}, .name = std::string(name)}, caller);
}

TensorRef Graph::parameter(std::string_view name, const Shape& shape, Init init, DType dtype, Caller caller) {
  Node node{.kind = NodeKind::kParameter,
            .type = {dtype, shape},
            .name = std::string(name),
            .init = init,
            .trainable = is_float(dtype)};
  return add_leaf(*data_, std::move(node), caller);
}

TensorRef Graph::parameter_from(std::string_view name, const Array& values, Caller caller) {
  const absl::StatusOr<Array> copy = Array::zeros(values.dtype(), values.shape());
  if (!copy.ok()) return data_->fail("parameter", copy.status(), caller);
  std::ranges::copy(values.bytes(), copy->bytes().begin());
  Node node{.kind = NodeKind::kParameter,
            .type = values.type(),
            .name = std::string(name),
            .initial_values = std::make_shared<Array>(*copy),
            .trainable = is_float(values.dtype())};
  return add_leaf(*data_, std::move(node), caller);
}

void Graph::freeze(const Arg& parameter) {
  const int node = data_->resolve("freeze", parameter);
  if (node == kNoNode) return;
  if (data_->nodes[node].kind != NodeKind::kParameter) {
    data_->fail("freeze", invalid("only a parameter can be frozen"), parameter.caller());
  }
  data_->nodes[node].trainable = false;
}

TensorRef Graph::constant(Exact value, DType dtype, Caller caller) {
  if (is_float(dtype) || converted(value, dtype) == value) return add_constant(*data_, value, {dtype, {}});
  return data_->fail("constant", invalid("%s cannot be %s", exact_text(value, DType::kI64), with_article(dtype)),
                     caller);
}

TensorRef Graph::constant(Dim size, DType dtype, Caller caller) {
  if (size.is_fixed()) return constant(static_cast<Exact>(size.size()), dtype, caller);
  const absl::Status status = check_dims_exist(*data_, {{"value", size}});
  return status.ok() ? add_size_constant(*data_, size, {dtype, {}}) : data_->fail("constant", status, caller);
}

TensorRef Graph::name(std::string_view name, const Arg& tensor) {
  int node = data_->resolve("name", tensor);
  if (node == kNoNode || (!name.empty() && data_->nodes[node].name == name)) return data_->ref(node);
  if (const absl::Status status = check_name(*data_, name); !status.ok())
    return data_->fail("name", status, tensor.caller());

  // A node has only one name, so a second name goes to an identity node.
  if (!data_->nodes[node].name.empty()) node = GraphData::node_of(identity(tensor));
  data_->nodes[node].name = name;
  data_->named.emplace(data_->nodes[node].name, node);
  return data_->ref(node);
}

void Graph::add_output(std::string_view name, const Arg& tensor) {
  const int node = GraphData::node_of(this->name(name, tensor));
  if (node != kNoNode && std::ranges::count(data_->outputs, node) == 0) data_->outputs.push_back(node);
}

void Graph::set_loss(const Arg& loss) {
  const int node = data_->resolve("set_loss", loss);
  if (node != kNoNode && !is_float(data_->nodes[node].type.dtype)) {
    data_->fail("set_loss", invalid("the loss must be floats, not %s", data_->nodes[node].type.to_string()),
                loss.caller());
  }
  data_->loss = node;
}

void Graph::set_state(const Arg& input, const Arg& next) {
  const int state = data_->resolve("set_state", input);
  const int value = data_->resolve("set_state", next);
  if (state == kNoNode || value == kNoNode) return;
  if (const absl::Status status = check_state(*data_, state, data_->nodes[value]); !status.ok()) {
    data_->fail("set_state", status, input.caller());
    return;
  }
  data_->kept.push_back({state, value});
}

absl::Status Graph::status() const {
  const absl::Status& failure = data_->failure;
  const Caller& caller = data_->failed_at;
  if (failure.ok() || caller.line() == 0) return failure;
  return error(failure.code(), "%s (at %s:%d)", failure.message(), caller.file_name(), caller.line());
}

TensorRef Graph::find(std::string_view name) const {
  const auto found = data_->named.find(std::string(name));
  return data_->ref(found == data_->named.end() ? kNoNode : found->second);
}

std::vector<TensorRef> Graph::inputs() const {
  std::vector<TensorRef> found = nodes_of_kind(*data_, NodeKind::kInput);
  std::erase_if(found, [&](const TensorRef& input) { return data_->is_kept(GraphData::node_of(input)); });
  return found;
}

std::vector<TensorRef> Graph::states() const {
  std::vector<TensorRef> found;
  found.reserve(data_->kept.size());
  for (const GraphData::Update& state : data_->kept) found.push_back(data_->ref(state.state));
  return found;
}

std::vector<TensorRef> Graph::parameters() const { return nodes_of_kind(*data_, NodeKind::kParameter); }

std::vector<TensorRef> Graph::outputs() const {
  std::vector<TensorRef> found;
  found.reserve(data_->outputs.size());
  for (const int node : data_->outputs) found.push_back(data_->ref(node));
  return found;
}

std::vector<NamedType> Graph::optional_inputs() const {
  std::vector<NamedType> found;
  for (const Node& node : data_->nodes) {
    if (node.imported.input) found.push_back({imported_name(node), {*node.imported.input, node.type.shape}});
  }
  return found;
}

std::vector<Dim> Graph::dims() const {
  std::vector<Dim> dims = data_->dims;
  std::erase_if(dims, [&](Dim name) { return data_->measurement_of(name) != kNoNode; });
  return dims;
}

TensorRef Graph::loss() const { return data_->ref(data_->loss); }

}  // namespace lazuli
