#include "lazuli/io/onnx/model/torch_record.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>

namespace lazuli::onnx_import {
namespace {

constexpr const char* kKindKey = "pkg.torch.export.graph_signature.InputSpec.kind";
constexpr const char* kSignatureKey = "pkg.torch.export.ExportedProgram.graph_signature";
constexpr const char* kFoldedKey = "pkg.onnxscript.optimizer.folded_from";
constexpr const char* kCallKey = "pkg.torch.onnx.fx_node";
constexpr const char* kScopesKey = "pkg.torch.onnx.name_scopes";

// The protobuf field number of metadata_props in each kind of message.
constexpr int kValueInfoMetadata = 4;
constexpr int kNodeMetadata = 9;
constexpr int kGraphMetadata = 16;

/// Looks up `key` in a message's metadata_props. Older releases of the ONNX library do not have that field, and
/// Protobuf then keeps its entries among the unknown fields, under the number `field`.
template <typename Message>
std::optional<std::string> metadata_of(const Message& message, [[maybe_unused]] int field, const char* key) {
  if constexpr (requires { message.metadata_props(); }) {
    for (const onnx::StringStringEntryProto& entry : message.metadata_props()) {
      if (entry.key() == key) return entry.value();
    }
  } else {
    for (int i = 0; i < message.unknown_fields().field_count(); ++i) {
      const google::protobuf::UnknownField& unknown = message.unknown_fields().field(i);
      if (unknown.number() != field || unknown.type() != google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
        continue;
      onnx::StringStringEntryProto entry;
      if (entry.ParseFromString(unknown.length_delimited()) && entry.key() == key) return entry.value();
    }
  }
  return std::nullopt;
}

/// Adds a ValueInfoProto for `initializer` with one entry of metadata.
void add_value_info(onnx::GraphProto& graph, const onnx::TensorProto& initializer, const char* key,
                    const std::string& value) {
  // The entry is serialised and parsed again, which works whether or not the library knows the field.
  onnx::StringStringEntryProto entry;
  entry.set_key(key);
  entry.set_value(value);
  google::protobuf::UnknownFieldSet fields;
  fields.AddLengthDelimited(kValueInfoMetadata, entry.SerializeAsString());
  std::string bytes;
  fields.SerializeToString(&bytes);

  onnx::ValueInfoProto& info = *graph.add_value_info();
  info.ParseFromString(bytes);
  info.set_name(initializer.name());
  onnx::TypeProto::Tensor& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(initializer.data_type());
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const int64_t size : initializer.dims()) shape.add_dim()->set_dim_value(size);
}

/// The single-quoted strings in `text`, such as the items of the Python list "['a', 'b']".
std::vector<std::string> strings_in(const std::string& text) {
  const std::vector<std::string> pieces = absl::StrSplit(text, '\'');
  std::vector<std::string> strings;
  for (size_t i = 1; i + 1 < pieces.size(); i += 2) strings.push_back(pieces[i]);
  return strings;
}

}  // namespace

TorchRecord::TorchRecord(const onnx::GraphProto& graph) {
  read_signature(metadata_of(graph, kGraphMetadata, kSignatureKey).value_or(""));
  for (const auto* infos : {&graph.value_info(), &graph.input()}) {
    for (const onnx::ValueInfoProto& info : *infos) {
      if (const auto kind = metadata_of(info, kValueInfoMetadata, kKindKey))
        is_parameter_[info.name()] = kind->ends_with("PARAMETER");
      if (const auto sources = metadata_of(info, kValueInfoMetadata, kFoldedKey))
        folded_from_[info.name()] = strings_in(*sources);
    }
  }
}

/// The signature has one line for each input of the exported program, such as "p_head_bias: PARAMETER
/// target='head.bias'".
void TorchRecord::read_signature(const std::string& signature) {
  for (const absl::string_view line : absl::StrSplit(signature, '\n')) {
    if (line == "# outputs") return;
    const std::vector<std::string> words = absl::StrSplit(line, absl::ByAnyChar(": "), absl::SkipEmpty());
    const std::vector<std::string> targets = strings_in(std::string(line));
    if (words.size() < 3 || targets.empty()) continue;

    const std::string& placeholder = words[0];
    const std::string& kind = words[1];
    targets_by_placeholder_[placeholder] = targets[0];
    is_parameter_[targets[0]] = kind == "PARAMETER";
  }
}

std::optional<bool> TorchRecord::is_parameter(const std::string& target) const {
  const auto found = is_parameter_.find(target);
  return found == is_parameter_.end() ? std::nullopt : std::optional(found->second);
}

bool TorchRecord::has_been_folded(const std::string& target) const {
  return std::ranges::any_of(folded_from_,
                             [&](const auto& entry) { return std::ranges::count(entry.second, target) > 0; });
}

std::vector<std::string> TorchRecord::targets_of(const std::string& initializer) const {
  if (is_parameter_.contains(initializer)) return {initializer};
  std::vector<std::string> targets;
  if (is_folded(initializer)) targets = folded_from_.at(initializer);
  std::erase_if(targets, [&](const std::string& source) { return !is_parameter_.contains(source); });
  return targets;
}

std::vector<std::string> TorchRecord::targets_passed_to(const onnx::NodeProto& node) const {
  std::vector<std::string> targets;
  for (const std::string& argument : recorded_arguments(node)) {
    if (targets_by_placeholder_.contains(argument)) targets.push_back(targets_by_placeholder_.at(argument));
  }
  return targets;
}

void record_folded(onnx::GraphProto& graph, const onnx::TensorProto& initializer, const std::string& target) {
  add_value_info(graph, initializer, kFoldedKey, "['" + target + "']");
}

void record_constant(onnx::GraphProto& graph, const onnx::TensorProto& initializer) {
  add_value_info(graph, initializer, kKindKey, "CONSTANT_TENSOR");
}

std::string recorded_call(const onnx::NodeProto& node) {
  return metadata_of(node, kNodeMetadata, kCallKey).value_or("");
}

std::vector<std::string> recorded_arguments(const onnx::NodeProto& node) {
  // A call reads "%mul : [num_users=1] = call_function[target=...](args = (%x, %p_gain), kwargs = {})". Each name
  // starts with a percent sign, and the first is that of the result.
  const std::vector<std::string> pieces = absl::StrSplit(recorded_call(node), '%');
  std::vector<std::string> arguments;
  for (size_t i = 2; i < pieces.size(); ++i) {
    const size_t name_end = pieces[i].find_first_of(",)]} ");
    arguments.push_back(pieces[i].substr(0, name_end));
  }
  return arguments;
}

std::optional<std::string> module_of(const onnx::NodeProto& node) {
  // The newer exporter lists scopes, as in ['', 'bert', 'bert.pooler', 'linear']. The last one is the call itself.
  const std::vector<std::string> scopes = strings_in(metadata_of(node, kNodeMetadata, kScopesKey).value_or(""));
  if (scopes.size() > 1) return scopes[scopes.size() - 2];
  if (!node.name().starts_with('/')) return std::nullopt;

  // The older one names the node by its path, as in "/net/layer1/layer1.0/conv1/Conv" for "net.layer1.0.conv1". An item
  // of a container repeats the container's name, so that is dropped.
  std::vector<std::string> parts = absl::StrSplit(node.name().substr(1), '/');
  parts.pop_back();
  std::vector<std::string> path;
  for (const std::string& part : parts) {
    if (!path.empty() && part.starts_with(path.back() + '.')) path.pop_back();
    path.push_back(part);
  }
  return absl::StrJoin(path, ".");
}

bool is_generated_name(const std::string& name) {
  const auto is_number = [](const std::string& text) { return std::ranges::all_of(text, absl::ascii_isdigit); };
  if (name.starts_with("val_")) return is_number(name.substr(4, 1));
  return name.starts_with("onnx::") || name.starts_with("_v_") || name.starts_with('/') || is_number(name);
}

std::string last_component(const std::string& name) { return name.substr(name.rfind('.') + 1); }

bool is_call_of(const onnx::NodeProto& node, const std::string& function) {
  return metadata_of(node, kNodeMetadata, kCallKey).value_or("").find("[target=torch.ops." + function) !=
         std::string::npos;
}

}  // namespace lazuli::onnx_import
