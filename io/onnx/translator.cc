// The translator walks the model's nodes in their order, and keeps a Value for each ONNX tensor by name. Stored tensors
// are added when a node first reads them, so those that nothing reads never enter the graph.
#include "lazuli/io/onnx/translator.h"

#include <absl/cleanup/cleanup.h>
#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "lazuli/base/text.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/io/onnx/model/masked_tensors.h"
#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/io/onnx/values/integers.h"

namespace lazuli::onnx_import {
namespace {

/// Translates an operator that works within rows, as if its `merged` input were not. There is no result if the other
/// inputs, the attributes or the outputs show that it does not keep the rows apart.
std::vector<Value> translate_by_rows(const Operator& op, const Call& call, const Value& merged) {
  // The merged input is [batch, n, ...]. Other merged inputs and all outputs must start with the same two axes. An
  // input that is not merged must have so few axes that it cannot broadcast along the batch.
  const auto has_same_rows = [&](const Value& x) {
    return x.rank() > 1 && x.shape().batched() && x.size(1) == merged.size(1);
  };
  const auto is_compatible = [&](const std::optional<Value>& input) {
    if (!input) return true;
    if (input->is_merged) return has_same_rows(*input) && input->rank() == merged.rank();
    return !input->shape().count().depends_on(kBatch) && input->rank() < merged.rank();
  };
  if (!std::ranges::all_of(call.inputs, is_compatible)) return {};

  try {
    std::vector<Value> outputs = op.translate(call).values;
    if (!std::ranges::all_of(outputs, has_same_rows)) return {};
    for (Value& output : outputs) output.is_merged = true;
    return outputs;
  } catch (const Refusal&) {
    GraphData::of(call.graph).failure = absl::OkStatus();
    return {};
  }
}

/// Runs an operator's translation. If an input has the batch merged with another axis, this applies op.merged.
std::vector<Value> run_translation(const Operator& op, Call& call) {
  const auto is_merged = [](const std::optional<Value>& input) { return input && input->is_merged; };
  const auto found = std::ranges::find_if(call.inputs, is_merged);
  if (found == call.inputs.end() || op.merged == Merged::kHandled) return op.translate(call).values;

  if (op.merged == Merged::kRowWise) {
    if (std::vector<Value> outputs = translate_by_rows(op, call, **found); !outputs.empty()) return outputs;
  }
  for (std::optional<Value>& input : call.inputs) {
    if (input) input = unmerged(*input);
  }
  return op.translate(call).values;
}

/// Translations compute floats of 16 bits in f32, and lose track of their ONNX type. This restores it: the outputs get
/// the type of the first float input, unless the node chooses a type itself.
void restore_16_bit_types(const onnx::NodeProto& node, const Call& call, std::vector<Value>& outputs) {
  const bool has_subgraph = std::ranges::any_of(node.attribute(), &onnx::AttributeProto::has_g);
  if (node.op_type().starts_with("Cast") || std::ranges::any_of(node.attribute(), names_type) || has_subgraph) return;

  const auto is_float_input = [](const std::optional<Value>& input) { return input && input->is_float(); };
  const auto first_float = std::ranges::find_if(call.inputs, is_float_input);
  if (first_float == call.inputs.end()) return;
  const Type type = (*first_float)->type();
  if (!is_16_bit_float(type)) return;

  for (Value& output : outputs) {
    if (output.type() == Type::kFloat) output = output.retyped(type);
  }
}

/// An output as the model declares it.
TensorRef output_tensor(const Value& value) {
  const TensorRef tensor = unmerged(value).tensor();
  const DType dtype = stored_dtype_of(value.type());
  return tensor.dtype() == dtype ? tensor : cast(tensor, dtype);
}

/// A subgraph needs something whose refusal has been recorded.
struct AlreadyRefused {};

// Unrolling loops within loops could take a short file for ever. A known element counts as 1.
constexpr int64_t kMaxInnerWork = int64_t{1} << 24;
constexpr int64_t kWorkOfNode = 128;

class Translator {
 public:
  Translator(const Model& model, const Weights& weights, Defaults defaults, Diagnostics& diagnostics)
      : model_(model),
        weights_(weights),
        defaults_(defaults),
        diagnostics_(diagnostics),
        masked_(masked_tensors(model.graph())) {
    note_reads(model.graph());
  }

  Graph run(const std::map<std::string, Shape>& shapes) {
    add_inputs(shapes);

    // check_support has already refused these.
    for (const onnx::SparseTensorProto& tensor : model_.graph().sparse_initializer())
      values_.try_emplace(tensor.values().name());

    for (const onnx::NodeProto& node : model_.graph().node()) {
      add_node(node);
      name_outputs(node);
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

  /// A Graph keeps its first error, and fails every later call. Clearing it lets us find the model's other errors.
  void forget_failure() { GraphData::of(graph_).failure = absl::OkStatus(); }

  void attempt(const char* role, const auto& tensor, absl::FunctionRef<void()> work) {
    if (!diagnostics_.has_refused(tensor) && !diagnostics_.attempt(role, tensor, work)) forget_failure();
  }

  void add_inputs(const std::map<std::string, Shape>& shapes) {
    for (const onnx::ValueInfoProto& input : model_.graph().input()) {
      const std::string& name = input.name();
      if (shapes.contains(name)) {
        values_[name] = std::nullopt;
        attempt("input", input, [&] { add_input(input, shapes.at(name)); });
      } else {
        optional_inputs_.insert(name);
      }
    }
  }

  void add_input(const onnx::ValueInfoProto& input, const Shape& shape) {
    const Type type = type_of(input.type().tensor_type().elem_type());
    values_[input.name()] = Value(type, checked_input(graph_.input(input.name(), shape, stored_dtype_of(type)), type));
  }

  /// Gives the graph's tensors their ONNX names, so that users can find them.
  void name_outputs(const onnx::NodeProto& node) {
    for (const std::string& name : node.output()) {
      const std::optional<Value>& value = values_[name];
      if (!value || value->is_known() || name.empty() || is_parameter(node)) continue;

      const auto give_name = [&] {
        const bool is_output = std::ranges::count(model_.graph().output(), name, &onnx::ValueInfoProto::name) > 0;
        graph_.name(name, is_output ? output_tensor(*value) : value->tensor());
        require(GraphData::of(graph_).failure);
      };
      if (!diagnostics_.attempt(node, give_name)) forget_failure();
    }
  }

  void add_output(const std::string& name) {
    const std::optional<Value> value = find(name);
    if (!value) return;
    if (value->sequence != nullptr) refuse("it is a sequence");
    graph_.add_output(name, graph_.find(name).valid() ? graph_.find(name) : output_tensor(*value));
    require(GraphData::of(graph_).failure);
  }

  Value constant_from(const onnx::TensorProto& tensor) const {
    return Value::stored(graph_, type_of(tensor.data_type()), model_.elements(tensor));
  }

  /// Whether `node` is a Constant that becomes a parameter, because its value may be a weight.
  bool is_parameter(const onnx::NodeProto& node) const {
    if (node.op_type() != "Constant" || node.output_size() != 1) return false;
    const Weight* const weight = weights_.find(node.output(0));
    return weight != nullptr && weight->role != Role::kFolded;
  }

  TensorRef add_parameter(const std::string& name, const Array& values, Role role, Imported imported) {
    TensorRef parameter = graph_.parameter(name, values.shape(), Init(), values.dtype());
    require(GraphData::of(graph_).failure);
    GraphData::of(graph_).nodes[GraphData::node_of(parameter)].initial_values = std::make_shared<Array>(values);
    if (role != Role::kWeight) {
      graph_.freeze(parameter);
      imported.frozen_as = role == Role::kDoubtful ? FrozenAs::kDoubtful : FrozenAs::kConstant;
    }
    if (imported.alias == name) imported.alias.clear();
    GraphData::of(graph_).nodes[GraphData::node_of(parameter)].imported = std::move(imported);
    return parameter;
  }

  /// Adds an optional input whose default is not a weight. The default becomes a frozen parameter that a run may
  /// replace. If it has to be folded, no node reads that parameter, which then serves only to refuse other values.
  Value add_constant_default(const Weight& weight) {
    const Type type = type_of(weight.tensor->data_type());
    const Array& elements = model_.elements(*weight.tensor);
    const bool is_folded = weight.is_static || defaults_ == Defaults::kFolded;

    // Integers are never written back to the model, so they do not take the input's own name, which stays as an alias.
    const std::string prefix = is_float_type(type) ? "" : std::string(kComputedConstantPrefix);
    const Imported imported = {.alias = weight.name, .input = stored_dtype_of(type), .is_folded = is_folded};
    const TensorRef parameter = add_parameter(prefix + weight.name, elements, Role::kConstant, imported);
    return is_folded ? constant_from(*weight.tensor) : Value(type, parameter);
  }

  /// Expresses the stored tensor `name`, which is a tied copy, in terms of its original.
  TensorRef add_tied_copy(const std::string& name, const Weight& copy, const Value& value) {
    // Patterns have to find the parameter behind the name, so the cast of one of 16 bits comes last.
    const TensorRef original = is_16_bit_float(value.type()) ? GraphData::input_of(value.tensor(), 0) : value.tensor();
    if (!copy.is_transposed_copy) return graph_.name(name, original);

    // Give a tied table the output layer's name too, so that patterns can match it by either.
    if (copy.name != name && copy.name.ends_with(".weight")) graph_.name(copy.name, original);
    return graph_.name(name, transpose(original, {1, 0}));
  }

  /// Turns a stored tensor into a constant, a parameter or a view of another parameter, as Weights has decided.
  Value add_stored(const std::string& name, const Weight& weight) {
    const Type type = type_of(weight.tensor->data_type());
    const Array& elements = model_.elements(*weight.tensor);
    const bool is_input = optional_inputs_.contains(name) && elements.shape().elements() > 0;
    if (weight.role == Role::kFolded) return is_input ? add_constant_default(weight) : constant_from(*weight.tensor);

    // If either side of a tie is an input, a run can feed it other values, so the two stay separate.
    if (!weight.tied_to.empty() && !is_input && !optional_inputs_.contains(weight.tied_to)) {
      if (const std::optional<Value> original = find(weight.tied_to))
        return {type, add_tied_copy(name, weight, *original)};
    }

    Imported imported = {.alias = weight.name_in_file};
    if (is_input) imported.input = stored_dtype_of(type);
    return {type, add_parameter(weight.name, elements, weight.role, std::move(imported))};
  }

  /// The value of an ONNX tensor, or nothing if it depends on something that was refused.
  std::optional<Value> find(const std::string& name) {
    if (!values_.contains(name)) {
      const Weight* const weight = weights_.find(name);
      if (weight == nullptr) refuse("no tensor %s stands before it", quote(name));
      values_[name] = std::nullopt;
      attempt("initializer", *weight->tensor, [&] { values_[name] = add_stored(name, *weight); });
    }
    return values_[name];
  }

  /// Old models omit an attribute's `type`, and some writers omit a value of 0, so this looks at both.
  Attribute read_attribute(const onnx::AttributeProto& attribute) {
    if (attribute.has_g()) return subgraph_of(attribute.g());
    if (attribute.strings_size() > 0)
      return std::vector<std::string>(attribute.strings().begin(), attribute.strings().end());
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

  /// Returns no outputs if an input depends on something that was refused.
  std::vector<std::optional<Value>> translate_node(const onnx::NodeProto& node) {
    if (is_parameter(node)) return {find(node.output(0))};

    Call call;
    call.graph = graph_;
    call.opset = model_.opset();
    call.node = &node;
    call.measurer = &measurer_;
    call.steps = steps_;
    if (node.output_size() == 1 && masked_.contains(node.output(0))) call.undefined = Undefined::kIsMasked;
    bool has_refused_input = false;
    for (const std::string& name : node.input()) {
      // An empty name is an optional input that is left out.
      call.inputs.push_back(name.empty() ? std::nullopt : find(name));
      if (!name.empty() && !call.inputs.back()) has_refused_input = true;
    }
    if (has_refused_input) return {};

    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (!is_unset(attribute)) call.attributes.emplace(attribute.name(), read_attribute(attribute));
    }
    for (const std::string& name : node.output()) call.wanted.push_back(read_.contains(name));

    std::vector<Value> outputs;
    try {
      outputs = run_translation(*all_operators().at(operator_name(node)), call);
    } catch (const AlreadyRefused&) {
      forget_failure();
      return {};
    }
    restore_16_bit_types(node, call, outputs);

    // Ignoring an input or an output would silently change the model.
    if (const std::optional<size_t> input = call.unread_input()) refuse("input %d is not supported", *input + 1);
    for (size_t output = outputs.size(); output < call.wanted.size(); ++output) {
      if (call.wants(output)) refuse("output %d is not supported", output + 1);
    }
    return {outputs.begin(), outputs.end()};
  }

  Subgraph subgraph_of(const onnx::GraphProto& graph) {
    const auto translate = [this, &graph](const std::vector<Value>& inputs, const TensorRef& step) {
      return translate_subgraph(graph, inputs, step);
    };
    return {&graph, translate, [this](const std::string& name) { return find_needed(name); }};
  }

  Value find_needed(const std::string& name) {
    const std::optional<Value> value = find(name);
    if (!value) throw AlreadyRefused();
    return *value;
  }

  /// Unlike those of the main graph, its errors are thrown, since its operator may have another way to translate it.
  std::vector<Value> translate_subgraph(const onnx::GraphProto& graph, const std::vector<Value>& inputs,
                                        const TensorRef& step) {
    if (graph.input_size() != std::ssize(inputs))
      refuse("its subgraph takes %d inputs, not %d", graph.input_size(), inputs.size());

    // The subgraph's names end with it, and may hide others until then.
    std::map<std::string, std::optional<std::optional<Value>>> hidden;
    const auto define = [&](const std::string& name, const std::optional<Value>& value) {
      const auto outer = values_.find(name);
      hidden.try_emplace(name,
                         outer == values_.end() ? std::nullopt : std::optional<std::optional<Value>>(outer->second));
      values_[name] = value;
      if (value) values_[name]->name = name;
    };
    const absl::Cleanup leave = [&, loops = steps_.size()] {
      steps_.resize(loops);
      for (const auto& [name, outer] : hidden) {
        if (outer) values_[name] = *outer;
        if (!outer) values_.erase(name);
      }
    };
    if (step.valid()) steps_.push_back(step);

    for (int i = 0; i < graph.input_size(); ++i) define(graph.input(i).name(), inputs[i]);
    // Weights does not know an initializer whose name two subgraphs use, so such a one is a constant.
    for (const onnx::TensorProto& tensor : graph.initializer()) {
      const Weight* const weight = weights_.find(tensor.name());
      if (weight == nullptr || weight->tensor != &tensor) define(tensor.name(), constant_from(tensor));
    }
    for (const onnx::NodeProto& node : graph.node()) {
      if (is_parameter(node)) continue;  // It is added when it is first read, and only once.
      std::vector<std::optional<Value>> outputs = translate_inner_node(node);
      outputs.resize(node.output_size());
      for (int i = 0; i < node.output_size(); ++i) define(node.output(i), outputs[i]);
    }

    std::vector<Value> outputs;
    for (const onnx::ValueInfoProto& output : graph.output()) outputs.push_back(find_needed(output.name()));
    return outputs;
  }

  std::vector<std::optional<Value>> translate_inner_node(const onnx::NodeProto& node) {
    if (diagnostics_.has_refused(node)) throw AlreadyRefused();
    inner_work_ += kWorkOfNode;
    if (inner_work_ > kMaxInnerWork)
      throw Refusal(
          absl::ResourceExhaustedError("the subgraphs expand to more than 2^17 nodes, or 2^24 known elements"));
    try {
      std::vector<std::optional<Value>> outputs = translate_node(node);
      for (const std::optional<Value>& output : outputs)
        inner_work_ += output && output->is_known() ? std::ssize(output->numbers()) : 0;
      return outputs;
    } catch (const Refusal& refusal) {
      if (refusal.code == absl::StatusCode::kResourceExhausted) throw;
      refuse("%s at %s: %s", operator_name(node), quote(label_of(node)), refusal.what());
    }
  }

  const Model& model_;
  const Weights& weights_;
  Defaults defaults_;
  Diagnostics& diagnostics_;
  std::set<std::string> masked_;
  Graph graph_;
  Measurer measurer_;
  /// Call::steps for the subgraph that is being translated.
  std::vector<TensorRef> steps_;
  int64_t inner_work_ = 0;
  /// The names of the tensors that some node or output reads.
  std::set<std::string> read_;
  /// The inputs that fall back on their initializer.
  std::set<std::string> optional_inputs_;
  /// By ONNX name. An entry without a value was refused, or depends on something that was.
  std::map<std::string, std::optional<Value>> values_;
};

}  // namespace

Graph translate(const Model& model, const Weights& weights, const std::map<std::string, Shape>& input_shapes,
                Defaults defaults, Diagnostics& diagnostics) {
  return Translator(model, weights, defaults, diagnostics).run(input_shapes);
}

}  // namespace lazuli::onnx_import
