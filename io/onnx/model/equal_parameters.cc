#include "lazuli/io/onnx/model/equal_parameters.h"

#include <algorithm>
#include <set>

#include "lazuli/base/format.h"
#include "lazuli/io/onnx/model/torch_record.h"
#include "lazuli/io/onnx/model/uses.h"

namespace lazuli::onnx_import {
namespace {

struct Reader {
  onnx::NodeProto* node;
  int input;
};

int64_t integer_attribute(const onnx::NodeProto& node, const char* name, int64_t otherwise) {
  const auto found = std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name);
  return found == node.attribute().end() ? otherwise : found->i();
}

/// How many columns or channels a Gemm or a convolution gives. 0 if the node makes no sense.
int64_t output_count(const onnx::NodeProto& node, const Shape& weights) {
  if (node.op_type() == "Gemm") return weights[integer_attribute(node, "transB", 0) != 0 ? 0 : 1];
  if (node.op_type() == "Conv") return weights[0];
  const int64_t groups = integer_attribute(node, "group", 1);
  return groups >= 1 && groups <= weights[0] ? weights[1] * groups : 0;
}

class Splitter {
 public:
  explicit Splitter(Model& model) : model_(model), graph_(*model.proto().mutable_graph()), record_(graph_) {
    for (const onnx::TensorProto& tensor : graph_.initializer()) initializers_[tensor.name()] = &tensor;
    taken_ = tensor_names(graph_);
    // All readers of an input have to see what it is fed.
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
  static bool holds_floats(const onnx::TensorProto& tensor) {
    using Proto = onnx::TensorProto;
    return std::set<int>{Proto::FLOAT, Proto::DOUBLE, Proto::FLOAT16, Proto::BFLOAT16}.contains(tensor.data_type());
  }

  const onnx::TensorProto& add_copy(const onnx::TensorProto& tensor, const std::string& name) {
    onnx::TensorProto& copy = *graph_.add_initializer() = tensor;
    copy.set_name(name);
    sources_[name] = tensor.name();
    taken_.insert(name);
    return copy;
  }

  /// The older exporter has an Identity give each copy its name.
  void replace_identities() {
    const auto is_copy = [&](const onnx::NodeProto& node) {
      return node.op_type() == "Identity" && node.input_size() == 1 && node.output_size() == 1 &&
             initializers_.contains(node.input(0)) && recorded_call(node).empty();
    };
    for (const onnx::NodeProto& node : graph_.node()) {
      if (is_copy(node)) (*graph_.add_initializer() = *initializers_[node.input(0)]).set_name(node.output(0));
    }
    auto& nodes = *graph_.mutable_node();
    nodes.erase(std::remove_if(nodes.begin(), nodes.end(), is_copy), nodes.end());  // NOLINT(modernize-use-ranges)
  }

  /// The newer exporter has each node read the one that is left, but records the call that the node came from. This is
  /// the target that the call had in the reader's place, given the targets that the initializer is known to stand for.
  /// It is empty if the record does not show one.
  std::string target_meant_by(const Reader& reader, const std::vector<std::string>& own) const {
    const onnx::NodeProto& node = *reader.node;
    // The scale and bias of a group normalisation are applied after its InstanceNormalization.
    if (node.op_type() == "InstanceNormalization" && recorded_call(node).find("group_norm") != std::string::npos)
      return "";
    std::vector<std::string> passed = record_.targets_passed_to(node);
    const bool has_fixed_roles = is_layer(node) && reader.input > 0;
    if (has_fixed_roles || passed.size() > 1) {
      const std::string role = role_name(node, reader.input);
      std::vector<std::string> fitting = passed;
      std::erase_if(fitting, [&](const std::string& target) { return !target.ends_with(role); });
      if (fitting.size() == 1) return fitting[0];
      if (role == "bias" && passed.size() == 1 && passed[0].ends_with("weight")) return "";
    }
    for (const std::string& target : passed) {
      if (std::ranges::count(own, target) > 0) return target;
    }
    if (passed.size() == 1 && std::ranges::count(node.input(), passed[0]) == 0) return passed[0];

    // The parameter has gone through calls that were folded. Then it is its namesake in the reader's module.
    if (own.size() != 1) return "";
    if (std::ranges::count(recorded_arguments(node), node.input(reader.input)) > 0) return own[0];
    const std::string namesake = module_of(node).value_or("") + '.' + last_component(own[0]);
    return passed.empty() && !has_fixed_roles && record_.is_parameter(namesake).has_value() ? namesake : "";
  }

  void split(const onnx::TensorProto& tensor, const std::vector<Reader>& readers) {
    const std::vector<std::string> own = record_.targets_of(tensor.name());
    // Folding a batch normalisation makes a bias that the record does not have.
    if (own.empty() && !tensor.name().ends_with("bias")) return;
    std::vector<std::string> targets;
    targets.reserve(readers.size());
    for (const Reader& reader : readers) targets.push_back(target_meant_by(reader, own));

    // The initializer stays with the readers that mean it, or else with the first one.
    const auto meant = std::ranges::find_first_of(targets, own);
    const size_t keeper = meant == targets.end() ? 0 : meant - targets.begin();
    // Varied values are equal only by descent, so there a reader that names no target shares them.
    const bool may_be_equal_by_chance = is_uniform(model_.elements(tensor));
    std::map<std::string, std::string> copies;
    for (size_t i = 0; i < readers.size(); ++i) {
      const auto [node, input] = readers[i];
      const std::string& target = targets[i];
      const bool stays = target.empty() ? i == keeper || !may_be_equal_by_chance
                                        : target == targets[keeper] || std::ranges::count(own, target) > 0;
      if (stays) continue;
      if (target.empty() || !copies.contains(target)) copies[target] = copy_for(tensor, target, *node);
      node->set_input(input, copies[target]);
    }
  }

  /// Returns the name of a new initializer, which stands for `target` in `node`.
  std::string copy_for(const onnx::TensorProto& tensor, const std::string& target, const onnx::NodeProto& node) {
    const bool lies_as_in_module = !target.empty() && !record_.is_folded(tensor.name()) && !taken_.contains(target);
    if (lies_as_in_module) return add_copy(tensor, target).name();
    std::string name = formatted("val_%d_copy", sources_.size());
    while (taken_.contains(name)) name += '_';
    const onnx::TensorProto& copy = add_copy(tensor, name);
    if (!target.empty()) {
      record_folded(graph_, copy, target);
    } else if (is_layer(node)) {
      record_constant(graph_, copy);  // It stands for a scale or bias that the layer lacks.
    }
    return name;
  }

  /// The newer exporter drops a layer's bias if it is all zeros.
  void restore_bias(onnx::NodeProto& node) {
    const bool is_product = node.op_type() == "Gemm" || node.op_type() == "Conv" || node.op_type() == "ConvTranspose";
    if (!is_product || node.input_size() != 2) return;
    std::vector<std::string> biases = record_.targets_passed_to(node);
    std::erase_if(biases, [&](const std::string& target) {
      return !target.ends_with("bias") || record_.is_parameter(target) != true || record_.has_been_folded(target) ||
             (taken_.contains(target) && !restored_.contains(target));
    });
    const auto weights = std::ranges::find(graph_.initializer(), node.input(1), &onnx::TensorProto::name);
    if (biases.size() != 1 || weights == graph_.initializer().end() || weights->dims_size() < 2 ||
        !holds_floats(*weights))
      return;
    const Array& values = model_.elements(*weights);
    const int64_t outputs = output_count(node, values.shape());
    if (outputs < 1 || outputs > values.shape().elements()) return;

    const int data_type = weights->data_type();
    node.add_input(biases[0]);
    if (!restored_.insert(biases[0]).second) return;
    taken_.insert(biases[0]);
    onnx::TensorProto& bias = *graph_.add_initializer();
    bias.set_name(biases[0]);
    bias.set_data_type(data_type);
    bias.add_dims(outputs);
    const int bytes = data_type == onnx::TensorProto::DOUBLE ? 8 : (data_type == onnx::TensorProto::FLOAT ? 4 : 2);
    bias.set_raw_data(std::string(outputs * bytes, '\0'));
  }

  const Model& model_;
  onnx::GraphProto& graph_;
  TorchRecord record_;
  std::map<std::string, const onnx::TensorProto*> initializers_;
  std::set<std::string> taken_;
  std::set<std::string> restored_;
  std::map<std::string, std::string> sources_;
};

}  // namespace

std::map<std::string, std::string> split_equal_parameters(Model& model) { return Splitter(model).run(); }

}  // namespace lazuli::onnx_import
