#include "lazuli/io/onnx/translator.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "lazuli/base/text.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// Runs a translation, with the rules of Merged around it.
std::vector<Value> outputs_of(const Operator& op, const Call& call) {
  const auto is_merged = [](const std::optional<Value>& input) { return input && input->is_merged; };
  const auto found = std::ranges::find_if(call.inputs, is_merged);
  if (found == call.inputs.end() || op.merged == Merged::kHandled) return op.translate(call).values;

  const Value& merged = **found;
  const auto has_its_rows = [&](const Value& x) {
    return x.rank() > 1 && x.shape().batched() && x.size(1) == merged.size(1);
  };
  const auto fits = [&](const std::optional<Value>& x) {
    return !x || (x->is_merged ? has_its_rows(*x) : !x->shape().batched() && x->rank() < merged.rank());
  };
  std::vector<Value> outputs;
  if (op.merged == Merged::kRowWise && std::ranges::all_of(call.inputs, fits)) outputs = op.translate(call).values;
  if (outputs.empty() || !std::ranges::all_of(outputs, has_its_rows)) refuse("the batch is merged with another axis");
  for (Value& output : outputs) output.is_merged = true;
  return outputs;
}

/// Gives the outputs of a node what its translation does not track: their type of 16 bits, and their origin.
void annotate(const onnx::NodeProto& node, const Call& call, std::vector<Value>& outputs) {
  constexpr size_t kLongestOrigin = 160;
  std::optional<Type> float_type;
  std::string earlier;
  for (const std::optional<Value>& input : call.inputs) {
    if (input && input->is_float() && !float_type) float_type = input->type();
    if (input && earlier.empty()) earlier = input->origin;
  }
  const bool chooses_type = node.op_type().starts_with("Cast") || call.attributes.contains("dtype");
  const bool is_short = !chooses_type && (float_type == Type::kFloat16 || float_type == Type::kBfloat16);

  for (Value& output : outputs) {
    if (is_short && output.type() == Type::kFloat) output = output.retyped(*float_type);
    if (output.is_known() || !output.is_wide() || !output.origin.empty()) continue;
    output.origin = node.op_type() + ' ' + quote(label_of(node));
    if (!earlier.empty()) output.origin += " or " + (earlier.size() < kLongestOrigin ? earlier : "a node before it");
  }
}

class Translator {
 public:
  Translator(const Model& model, const Weights& weights, Defaults defaults, Diagnostics& diagnostics)
      : model_(model), weights_(weights), defaults_(defaults), diagnostics_(diagnostics) {
    note_reads(model.graph());
  }

  Graph run(const std::map<std::string, Shape>& shapes) {
    for (const onnx::ValueInfoProto& input : model_.graph().input()) {
      if (model_.initializer(input.name()) != nullptr && !shapes.contains(input.name())) {
        optional_inputs_.insert(input.name());
        continue;
      }
      values_[input.name()] = std::nullopt;
      if (shapes.contains(input.name())) attempt("input", input, [&] { add_input(input, shapes.at(input.name())); });
    }
    for (const onnx::SparseTensorProto& tensor : model_.graph().sparse_initializer()) values_[tensor.values().name()];
    for (const onnx::NodeProto& node : model_.graph().node()) {
      add_node(node);
      for (const std::string& name : node.output()) {
        const std::optional<Value>& value = values_[name];
        if (!value || value->is_known() || name.empty() || is_parameter(node)) continue;
        if (!diagnostics_.attempt(node, [&] { static_cast<void>(Value(graph_.name(name, value->tensor()))); }))
          forget_failure();
      }
    }
    for (const onnx::ValueInfoProto& output : model_.graph().output())
      attempt("output", output, [&] { add_output(output.name()); });
    return graph_;
  }

 private:
  void note_reads(const onnx::GraphProto& graph) {
    for (const onnx::ValueInfoProto& output : graph.output()) read_.insert(output.name());
    for (const onnx::NodeProto& node : graph.node()) {
      read_.insert(node.input().begin(), node.input().end());
      for (const onnx::AttributeProto& attribute : node.attribute()) note_reads(attribute.g());
    }
    read_.erase("");
  }

  /// The graph would keep its first error, and fail all that follows.
  void forget_failure() { GraphData::of(graph_).failure = absl::OkStatus(); }

  void attempt(const char* role, const auto& tensor, absl::FunctionRef<void()> work) {
    if (!diagnostics_.has_refused(tensor) && !diagnostics_.attempt(role, tensor, work)) forget_failure();
  }

  void add_input(const onnx::ValueInfoProto& input, const Shape& shape) {
    const Type type = type_of(input.type().tensor_type().elem_type());
    const bool is_empty = can_be_known(shape) && shape.elements() == 0;  // As a cache of past keys is at first.
    values_[input.name()] = is_empty ? Value::tabulate(graph_, type, shape, [](const Sizes&) { return Number(); })
                                     : Value(type, graph_.input(input.name(), shape, dtype_of(type)));
  }

  void add_output(const std::string& name) {
    const std::optional<Value> value = find(name);
    if (!value) return;
    if (value->is_merged) refuse("the batch is merged with another axis");
    if (value->items != nullptr) refuse("it is a sequence");
    graph_.add_output(name, graph_.find(name).valid() ? graph_.find(name) : value->tensor());
    require(GraphData::of(graph_).failure);
  }

  Value constant_from(const onnx::TensorProto& tensor) const {
    return Value::stored(graph_, type_of(tensor.data_type()), model_.elements(tensor));
  }

  /// Whether `node` is a Constant whose value may be a weight.
  bool is_parameter(const onnx::NodeProto& node) const {
    const Weight* const weight =
        node.op_type() == "Constant" && node.output_size() == 1 ? weights_.find(node.output(0)) : nullptr;
    return weight != nullptr && weight->role != Role::kFolded;
  }

  TensorRef add_parameter(const std::string& name, const Array& values, Role role, Imported imported) {
    TensorRef parameter = Value(graph_.parameter(name, values)).tensor();
    if (role != Role::kWeight) {
      graph_.freeze(parameter);
      imported.frozen_as = role == Role::kDoubtful ? FrozenAs::kDoubtful : FrozenAs::kConstant;
    }
    if (imported.alias == name) imported.alias.clear();
    GraphData::of(graph_).nodes[GraphData::node_of(parameter)].imported = std::move(imported);
    return parameter;
  }

  /// A default that would otherwise be folded. If it has to be, its parameter only serves to refuse other values.
  Value constant_default(const Weight& weight) {
    const Type type = type_of(weight.tensor->data_type());
    const Array& elements = model_.elements(*weight.tensor);
    const bool is_folded = weight.is_static || defaults_ == Defaults::kFolded;
    const std::string name = (is_float_type(type) ? "" : std::string(kComputedConstantPrefix)) + weight.name;
    const TensorRef parameter = add_parameter(name, elements, Role::kConstant,
                                              {.alias = weight.name, .input = dtype_of(type), .is_folded = is_folded});
    if (is_folded) return constant_from(*weight.tensor);
    const bool fits_i32 =
        !is_float_type(type) && can_be_known(elements.shape()) && !constant_from(*weight.tensor).is_wide();
    return {type, fits_i32 ? cast(parameter, DType::kI32) : parameter};
  }

  Value initial_value(const std::string& name, const Weight& weight) {
    const Type type = type_of(weight.tensor->data_type());
    const Array& elements = model_.elements(*weight.tensor);
    const bool is_input = optional_inputs_.contains(name) && elements.shape().elements() > 0;
    if (weight.role == Role::kFolded) return is_input ? constant_default(weight) : constant_from(*weight.tensor);
    // An input can be fed other values than its copy has, so it stays a tensor of its own.
    const bool is_tied = !weight.tied_to.empty() && !is_input && !optional_inputs_.contains(weight.tied_to);
    if (const std::optional<Value> tied = is_tied ? find(weight.tied_to) : std::nullopt) {
      if (!weight.is_transposed_copy) return {type, graph_.name(name, tied->tensor())};
      // Patterns reach the table by the output layer's name too.
      if (weight.name != name && weight.name.ends_with(".weight")) graph_.name(weight.name, tied->tensor());
      return {type, graph_.name(name, transpose(tied->tensor(), {1, 0}))};
    }
    const std::optional<DType> input = is_input ? std::optional(dtype_of(type)) : std::nullopt;
    return {type, add_parameter(weight.name, elements, weight.role, {.alias = weight.name_in_file, .input = input})};
  }

  /// Nothing if it follows from something that was refused.
  std::optional<Value> find(const std::string& name) {
    if (!values_.contains(name)) {
      const Weight* const weight = weights_.find(name);
      if (weight == nullptr) refuse("no tensor %s stands before it", quote(name));
      values_[name] = std::nullopt;
      attempt("initializer", *weight->tensor, [&] { values_[name] = initial_value(name, *weight); });
    }
    return values_[name];
  }

  Attribute setting_of(const onnx::AttributeProto& attribute) const {
    if (names_type(attribute)) return type_named_by(attribute);
    if (attribute.has_t()) return constant_from(attribute.t());
    if (attribute.has_s()) return attribute.s();
    if (attribute.has_f() || attribute.type() == onnx::AttributeProto::FLOAT) return double{attribute.f()};
    if (attribute.has_i() || attribute.type() == onnx::AttributeProto::INT) return attribute.i();
    if (attribute.floats_size() > 0 || attribute.type() == onnx::AttributeProto::FLOATS)
      return std::vector<double>(attribute.floats().begin(), attribute.floats().end());
    return Sizes(attribute.ints().begin(), attribute.ints().end());
  }

  void add_node(const onnx::NodeProto& node) {
    std::vector<std::optional<Value>> outputs;
    if (!diagnostics_.has_refused(node) && !diagnostics_.attempt(node, [&] { outputs = translate_node(node); }))
      forget_failure();
    outputs.resize(node.output_size());
    for (int i = 0; i < node.output_size(); ++i) {
      std::optional<Value>& value = values_[node.output(i)] = outputs[i];
      if (value) value->name = node.output(i);
    }
  }

  std::vector<std::optional<Value>> translate_node(const onnx::NodeProto& node) {
    if (is_parameter(node)) return {find(node.output(0))};
    Call call;
    call.graph = graph_;
    call.opset = model_.opset();
    bool is_whole = true;
    for (const std::string& name : node.input())
      is_whole &= call.inputs.emplace_back(name.empty() ? std::nullopt : find(name)) || name.empty();
    if (!is_whole) return {};
    if (node.op_type() == "If") return follow_branch(node, single_number(call[0]).plain() != 0);

    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (!is_unset(attribute)) call.attributes.emplace(attribute.name(), setting_of(attribute));
    }
    for (const std::string& name : node.output()) call.wanted.push_back(read_.contains(name));
    std::vector<Value> outputs = outputs_of(*all_operators().at(node.op_type()), call);
    annotate(node, call, outputs);
    if (const std::optional<size_t> input = call.unread_input()) refuse("input %d is not supported", *input + 1);
    for (size_t output = outputs.size(); output < call.wanted.size(); ++output) {
      if (call.wants(output)) refuse("output %d is not supported", output + 1);
    }
    return {outputs.begin(), outputs.end()};
  }

  std::vector<std::optional<Value>> follow_branch(const onnx::NodeProto& node, bool condition) {
    const char* const name = condition ? "then_branch" : "else_branch";
    const auto branch = std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name);
    if (branch == node.attribute().end() || branch->g().output_size() != node.output_size())
      refuse("it needs a %s with %d outputs", name, node.output_size());
    for (const onnx::TensorProto& tensor : branch->g().initializer()) {
      const Weight* const weight = weights_.find(tensor.name());
      if (weight == nullptr || weight->tensor != &tensor) values_[tensor.name()] = constant_from(tensor);
    }
    for (const onnx::NodeProto& inner : branch->g().node()) add_node(inner);
    std::vector<std::optional<Value>> outputs;
    for (const onnx::ValueInfoProto& output : branch->g().output()) outputs.push_back(find(output.name()));
    return outputs;
  }

  const Model& model_;
  const Weights& weights_;
  Defaults defaults_;
  Diagnostics& diagnostics_;
  Graph graph_;
  std::set<std::string> read_;
  std::set<std::string> optional_inputs_;
  std::map<std::string, std::optional<Value>> values_;
};

}  // namespace

Graph translate(const Model& model, const Weights& weights, const std::map<std::string, Shape>& input_shapes,
                Defaults defaults, Diagnostics& diagnostics) {
  return Translator(model, weights, defaults, diagnostics).run(input_shapes);
}

}  // namespace lazuli::onnx_import
