#include "lazuli/io/onnx/model/equal_parameters.h"

#include <algorithm>
#include <set>

#include "lazuli/base/format.h"
#include "lazuli/io/onnx/model/torch_record.h"
#include "lazuli/io/onnx/model/uses.h"

namespace lazuli::onnx_import {
namespace {

/// An input of a node that reads an initializer.
struct Reader {
  onnx::NodeProto* node;
  int input;
};

int64_t integer_attribute(const onnx::NodeProto& node, const char* name, int64_t otherwise) {
  const auto found = std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name);
  return found == node.attribute().end() ? otherwise : found->i();
}

/// The number of columns or channels that a Gemm, a Conv or a ConvTranspose produces. It is 0 if the node is malformed.
int64_t output_count(const onnx::NodeProto& node, const Shape& weights) {
  if (node.op_type() == "Gemm") return weights[integer_attribute(node, "transB", 0) != 0 ? 0 : 1];
  if (node.op_type() == "Conv") return weights[0];
  const int64_t groups = integer_attribute(node, "group", 1);
  return groups >= 1 && groups <= weights[0] ? weights[1] * groups : 0;
}

/// The size of an element of a float tensor. It is 0 for any other tensor.
int float_bytes(const onnx::TensorProto& tensor) {
  using Proto = onnx::TensorProto;
  if (tensor.data_type() == Proto::DOUBLE) return 8;
  if (tensor.data_type() == Proto::FLOAT) return 4;
  return tensor.data_type() == Proto::FLOAT16 || tensor.data_type() == Proto::BFLOAT16 ? 2 : 0;
}

bool holds_floats(const onnx::TensorProto& tensor) { return float_bytes(tensor) > 0; }

/// torch_record.h explains the two exporters, and what a target is.
class Splitter {
 public:
  explicit Splitter(Model& model) : model_(model), graph_(*model.proto().mutable_graph()), record_(graph_) {
    for (const onnx::TensorProto& tensor : graph_.initializer()) initializers_[tensor.name()] = &tensor;
    taken_ = tensor_names(graph_);
    // An initializer that is also an input is never split, because all its readers must see the values that are fed.
    for (const onnx::ValueInfoProto& input : graph_.input()) initializers_.erase(input.name());
  }

  std::map<std::string, std::string> run() && {
    replace_identities();

    std::map<std::string, std::vector<Reader>> readers;
    for (onnx::NodeProto& node : *graph_.mutable_node()) {
      for (int input = 0; input < node.input_size(); ++input) {
        if (initializers_.contains(node.input(input)) && reads_values(node, input))
          readers[node.input(input)].push_back({&node, input});
      }
    }
    for (const auto& [name, all] : readers) {
      if (all.size() > 1 && record_.is_complete() && holds_floats(*initializers_[name]))
        split(*initializers_[name], all);
    }

    for (onnx::NodeProto& node : *graph_.mutable_node()) restore_bias(node);
    return std::move(sources_);
  }

 private:
  const onnx::TensorProto& add_copy(const onnx::TensorProto& tensor, const std::string& name) {
    onnx::TensorProto& copy = *graph_.add_initializer() = tensor;
    copy.set_name(name);
    sources_[name] = tensor.name();
    taken_.insert(name);
    return copy;
  }

  /// The older exporter keeps one of the equal tensors, and defines each of the others as an Identity of it. This turns
  /// those nodes back into initializers.
  void replace_identities() {
    const auto is_copy = [&](const onnx::NodeProto& node) {
      return node.op_type() == "Identity" && node.input_size() == 1 && node.output_size() == 1 &&
             initializers_.contains(node.input(0)) && recorded_call(node).empty();
    };
    for (const onnx::NodeProto& node : graph_.node()) {
      if (!is_copy(node)) continue;
      onnx::TensorProto& copy = *graph_.add_initializer();
      copy = *initializers_[node.input(0)];
      copy.set_name(node.output(0));
    }

    auto& nodes = *graph_.mutable_node();
    nodes.erase(std::remove_if(nodes.begin(), nodes.end(), is_copy), nodes.end());  // NOLINT(modernize-use-ranges)
  }

  /// The newer exporter makes all readers use the one tensor that it keeps, but it records the PyTorch call that each
  /// node came from. From that call, this works out which target the reader originally had. `own` lists the targets
  /// that the kept initializer is known to stand for. The result is empty if the record does not show a target.
  std::string original_target(const Reader& reader, const std::vector<std::string>& own) const {
    const onnx::NodeProto& node = *reader.node;
    // A group normalisation applies its scale and bias after its InstanceNormalization, whose own ones are constants.
    if (node.op_type() == "InstanceNormalization" && recorded_call(node).find("group_norm") != std::string::npos)
      return "";

    // First, look for the one argument whose name fits the input, such as "x.bias" for a layer's third input.
    const std::vector<std::string> passed = record_.targets_passed_to(node);
    const bool is_layer_input = is_layer(node) && reader.input > 0;
    if (is_layer_input || passed.size() > 1) {
      const std::string role = role_name(node, reader.input);
      std::vector<std::string> fitting = passed;
      std::erase_if(fitting, [&](const std::string& target) { return !target.ends_with(role); });
      if (fitting.size() == 1) return fitting[0];

      const bool layer_has_no_bias = role == "bias" && passed.size() == 1 && passed[0].ends_with("weight");
      if (layer_has_no_bias) return "";
    }

    // Next, look for an argument that the initializer stands for, or for an only argument that the node lacks.
    const auto shared = std::ranges::find_first_of(passed, own);
    if (shared != passed.end()) return *shared;
    if (passed.size() == 1 && std::ranges::count(node.input(), passed[0]) == 0) return passed[0];

    // Otherwise the parameter has reached the node through calls that were folded. It is then the initializer's own
    // target if the call names the initializer, or else the tensor with the same last name in the reader's module.
    if (own.size() != 1) return "";
    if (std::ranges::count(recorded_arguments(node), node.input(reader.input)) > 0) return own[0];
    if (!passed.empty() || is_layer_input) return "";
    const std::string namesake = module_of(node).value_or("") + '.' + last_component(own[0]);
    return record_.is_parameter(namesake).has_value() ? namesake : "";
  }

  /// Points each reader that originally had a different tensor at a copy. Readers of the same target share one.
  void split(const onnx::TensorProto& tensor, const std::vector<Reader>& readers) {
    // A tensor without targets is a constant, except for a bias that was created by folding a batch normalisation.
    const std::vector<std::string> own = record_.targets_of(tensor.name());
    if (own.empty() && !tensor.name().ends_with("bias")) return;

    std::vector<std::string> targets;
    targets.reserve(readers.size());
    for (const Reader& reader : readers) targets.push_back(original_target(reader, own));

    // The initializer stays with the readers that it belongs to, or else with the first reader.
    const auto owner = std::ranges::find_first_of(targets, own);
    const size_t keeper = owner == targets.end() ? 0 : owner - targets.begin();
    // Only uniform tensors are equal by chance. If the values vary, a reader without a target really does share them.
    const bool may_be_equal_by_chance = is_uniform(model_.elements(tensor));
    const auto keeps_initializer = [&](size_t i) {
      if (targets[i].empty()) return i == keeper || !may_be_equal_by_chance;
      return targets[i] == targets[keeper] || std::ranges::count(own, targets[i]) > 0;
    };

    std::map<std::string, std::string> copies;
    for (size_t i = 0; i < readers.size(); ++i) {
      if (keeps_initializer(i)) continue;
      const auto [node, input] = readers[i];
      const std::string& target = targets[i];
      if (target.empty() || !copies.contains(target)) copies[target] = copy_for(tensor, target, *node);
      node->set_input(input, copies[target]);
    }
  }

  /// Adds a copy of `tensor` that stands for `target` in `node`, and returns its name.
  std::string copy_for(const onnx::TensorProto& tensor, const std::string& target, const onnx::NodeProto& node) {
    // A folded tensor may be transposed or otherwise differ from the module's, so it cannot take the target's name.
    const bool takes_target_name = !target.empty() && !record_.is_folded(tensor.name()) && !taken_.contains(target);
    if (takes_target_name) return add_copy(tensor, target).name();

    std::string name = formatted("val_%d_copy", sources_.size());
    while (taken_.contains(name)) name += '_';
    const onnx::TensorProto& copy = add_copy(tensor, name);
    if (!target.empty()) {
      record_folded(graph_, copy, target);
    } else if (is_layer(node)) {
      record_constant(graph_, copy);  // It stands for a scale or bias that the layer does not have.
    }
    return name;
  }

  /// Whether `target` is a bias parameter of which the file has no trace.
  bool is_dropped_bias(const std::string& target) const {
    const bool is_in_file = record_.has_been_folded(target) || (taken_.contains(target) && !restored_.contains(target));
    return target.ends_with("bias") && record_.is_parameter(target) == true && !is_in_file;
  }

  /// The newer exporter drops a layer's bias if it is all zeros. The recorded call still has it, so this adds it back.
  void restore_bias(onnx::NodeProto& node) {
    const bool takes_bias = node.op_type() == "Gemm" || node.op_type() == "Conv" || node.op_type() == "ConvTranspose";
    if (!takes_bias || node.input_size() != 2) return;

    std::vector<std::string> biases = record_.targets_passed_to(node);
    std::erase_if(biases, [&](const std::string& target) { return !is_dropped_bias(target); });
    if (biases.size() != 1) return;
    const std::string& name = biases[0];

    // The bias takes its size and type from the weights.
    const auto weights = std::ranges::find(graph_.initializer(), node.input(1), &onnx::TensorProto::name);
    if (weights == graph_.initializer().end() || weights->dims_size() < 2 || !holds_floats(*weights)) return;
    const Shape& weights_shape = model_.elements(*weights).shape();
    const int64_t outputs = output_count(node, weights_shape);
    if (outputs < 1 || outputs > weights_shape.elements()) return;
    const int data_type = weights->data_type();
    const int64_t bytes = outputs * float_bytes(*weights);

    // A module that is called twice has two nodes, which share one bias.
    node.add_input(name);
    if (!restored_.insert(name).second) return;
    taken_.insert(name);

    onnx::TensorProto& bias = *graph_.add_initializer();
    bias.set_name(name);
    bias.set_data_type(data_type);
    bias.add_dims(outputs);
    bias.set_raw_data(std::string(bytes, '\0'));
  }

  const Model& model_;
  onnx::GraphProto& graph_;
  TorchRecord record_;
  /// The initializers that may be split.
  std::map<std::string, const onnx::TensorProto*> initializers_;
  /// The names of all tensors, including the new ones.
  std::set<std::string> taken_;
  std::set<std::string> restored_;
  /// For each copy, the initializer that it copies.
  std::map<std::string, std::string> sources_;
};

}  // namespace

std::map<std::string, std::string> split_equal_parameters(Model& model) { return Splitter(model).run(); }

}  // namespace lazuli::onnx_import
