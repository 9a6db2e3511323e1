#include "lazuli/io/onnx/model/functions.h"

#include <absl/strings/str_cat.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <map>
#include <set>

#include "lazuli/base/text.h"
#include "lazuli/io/onnx/model/model.h"
#include "lazuli/io/onnx/model/uses.h"
#include "lazuli/io/onnx/values/refusal.h"

namespace lazuli::onnx_import {
namespace {

// Functions that call others twice over could make a short file fill the memory.
constexpr int kMaxCallDepth = 32;
constexpr int64_t kMaxInlinedNodes = int64_t{1} << 17;
constexpr int64_t kMaxInlinedBytes = int64_t{1} << 28;

// The numbers of fields that older releases of the ONNX library do not have.
constexpr int kNodeOverload = 8;
constexpr int kFunctionDefaults = 11;
constexpr int kFunctionOverload = 13;

/// The values of a field of strings or messages, whether or not the library knows it.
template <typename Message>
std::vector<std::string> field_values(const Message& message, int number) {
  google::protobuf::UnknownFieldSet fields;
  fields.ParseFromString(message.SerializeAsString());
  std::vector<std::string> values;
  for (int i = 0; i < fields.field_count(); ++i) {
    const google::protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      values.push_back(field.length_delimited());
  }
  return values;
}

template <typename Message>
std::string overload_of(const Message& message, int number) {
  const std::vector<std::string> values = field_values(message, number);
  return values.empty() ? "" : values.back();
}

struct Function {
  const onnx::FunctionProto* proto;
  std::vector<onnx::AttributeProto> defaults;
};

/// Turns nodes of a function into those of one call.
class CallSite {
 public:
  CallSite(const onnx::NodeProto& call, const Function& function, std::string prefix) : prefix_(std::move(prefix)) {
    for (int i = 0; i < function.proto->output_size(); ++i) {
      if (i < call.output_size() && !call.output(i).empty()) names_[function.proto->output(i)] = call.output(i);
    }
    for (int i = 0; i < function.proto->input_size(); ++i)
      names_[function.proto->input(i)] = i < call.input_size() ? call.input(i) : "";
    for (const onnx::AttributeProto& attribute : function.defaults) attributes_[attribute.name()] = &attribute;
    for (const onnx::AttributeProto& attribute : call.attribute()) attributes_[attribute.name()] = &attribute;
  }

  std::string renamed(const std::string& name) const {
    const auto found = names_.find(name);
    return found != names_.end() ? found->second : (name.empty() ? "" : prefix_ + name);
  }

  void adapt(onnx::NodeProto& node) const {
    node.set_name(prefix_ + (node.name().empty() ? node.op_type() : node.name()));
    for (std::string& name : *node.mutable_input()) name = renamed(name);
    for (std::string& name : *node.mutable_output()) name = renamed(name);

    google::protobuf::RepeatedPtrField<onnx::AttributeProto> given;
    given.Swap(node.mutable_attribute());
    for (onnx::AttributeProto& attribute : given) {
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g()) adapt(*attribute.mutable_g());
        *node.add_attribute() = std::move(attribute);
      } else if (const auto value = attributes_.find(attribute.ref_attr_name()); value != attributes_.end()) {
        (*node.add_attribute() = *value->second).set_name(attribute.name());
      }
    }
  }

 private:
  void adapt(onnx::GraphProto& graph) const {
    for (onnx::ValueInfoProto& input : *graph.mutable_input()) input.set_name(renamed(input.name()));
    for (onnx::ValueInfoProto& output : *graph.mutable_output()) output.set_name(renamed(output.name()));
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) tensor.set_name(renamed(tensor.name()));
    graph.clear_value_info();
    for (onnx::NodeProto& node : *graph.mutable_node()) adapt(node);
  }

  std::string prefix_;
  std::map<std::string, std::string> names_;
  std::map<std::string, const onnx::AttributeProto*> attributes_;
};

class Inliner {
 public:
  explicit Inliner(const onnx::ModelProto& model) : taken_(tensor_names(model.graph())) {
    for (const onnx::FunctionProto& proto : model.functions()) {
      Function& function = functions_[{proto.domain(), proto.name()}][overload_of(proto, kFunctionOverload)] = {&proto};
      for (const std::string& bytes : field_values(proto, kFunctionDefaults))
        function.defaults.emplace_back().ParseFromString(bytes);
    }
  }

  void inline_calls(onnx::GraphProto& graph, int depth) {
    google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes;
    nodes.Swap(graph.mutable_node());
    for (onnx::NodeProto& node : nodes) add(std::move(node), graph, depth);
  }

 private:
  const Function* function_of(const onnx::NodeProto& node) const {
    const auto overloads = functions_.find({node.domain(), node.op_type()});
    if (overloads == functions_.end()) return nullptr;
    const auto found = overloads->second.find(overload_of(node, kNodeOverload));
    return found == overloads->second.end() ? nullptr : &found->second;
  }

  /// One that no tensor's name starts with.
  std::string new_prefix(const onnx::NodeProto& call) {
    const std::string base = call.name().empty() ? call.op_type() : call.name();
    for (int& number = calls_[base];;) {
      const std::string prefix = number++ == 0 ? base + '/' : absl::StrCat(base, "_", number - 1, "/");
      const auto next = taken_.lower_bound(prefix);
      if (next == taken_.end() || !next->starts_with(prefix)) return *taken_.insert(prefix).first;
    }
  }

  void add(onnx::NodeProto node, onnx::GraphProto& graph, int depth) {
    if (depth > kMaxCallDepth)
      refuse("its functions and subgraphs lie more than %d deep within each other", kMaxCallDepth);
    const Function* const function = function_of(node);
    if (function == nullptr) {
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_g()) inline_calls(*attribute.mutable_g(), depth + 1);
      }
      *graph.add_node() = std::move(node);
      return;
    }

    const CallSite site(node, *function, new_prefix(node));
    for (onnx::NodeProto inner : function->proto->node()) {
      site.adapt(inner);
      bytes_ += static_cast<int64_t>(inner.ByteSizeLong());
      if (++nodes_ > kMaxInlinedNodes || bytes_ > kMaxInlinedBytes)
        refuse("its functions expand to more than %d nodes or %d MiB", kMaxInlinedNodes, kMaxInlinedBytes >> 20);
      add(std::move(inner), graph, depth + 1);
    }
    // An output that is also an input, or another output, has no node yet.
    for (int i = 0; i < std::min(node.output_size(), function->proto->output_size()); ++i) {
      const std::string source = site.renamed(function->proto->output(i));
      if (node.output(i).empty() || source == node.output(i)) continue;
      onnx::NodeProto& copy = *graph.add_node();
      copy.set_op_type("Identity");
      copy.add_input(source);
      copy.add_output(node.output(i));
    }
  }

  /// By domain and name, and then by overload.
  std::map<std::pair<std::string, std::string>, std::map<std::string, Function>> functions_;
  std::set<std::string> taken_;
  std::map<std::string, int> calls_;
  int64_t nodes_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace

void inline_functions(onnx::ModelProto& model) {
  if (model.functions().empty()) return;
  Inliner(model).inline_calls(*model.mutable_graph(), /*depth=*/0);

  // A model that only calls functions need not import what they use.
  for (const onnx::FunctionProto& function : model.functions()) {
    for (const onnx::OperatorSetIdProto& set : function.opset_import()) {
      const auto has_its_domain = [&](const onnx::OperatorSetIdProto& own) {
        return own.domain() == set.domain() || (is_standard(own.domain()) && is_standard(set.domain()));
      };
      if (std::ranges::none_of(model.opset_import(), has_its_domain)) *model.add_opset_import() = set;
    }
  }
  model.clear_functions();
}

}  // namespace lazuli::onnx_import
