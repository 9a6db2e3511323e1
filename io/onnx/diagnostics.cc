#include "lazuli/io/onnx/diagnostics.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// Escapes control characters as quote() does, but adds no quotation marks.
std::string printable(std::string_view text) {
  const std::string quoted = quote(text);
  return quoted.substr(1, quoted.size() - 2);
}

/// Refuses an attribute's value if it is not among `allowed`. If that is empty, any value of a supported type is
/// allowed.
void check_attribute_value(const onnx::AttributeProto& attribute, std::span<const std::string> allowed) {
  if (is_unset(attribute)) return;

  // These calls refuse an unsupported element type.
  if (attribute.has_t()) type_of(attribute.t().data_type());
  if (names_type(attribute)) type_named_by(attribute);

  const std::string value = attribute.has_s() ? attribute.s() : std::to_string(attribute.i());
  if (!allowed.empty() && std::ranges::count(allowed, value) == 0)
    refuse("%s=%s is not supported", attribute.name(), printable(value));
}

/// `supported` is an Operator's list of attributes, such as "axis mode=edge|wrap".
void check_attribute(const onnx::AttributeProto& attribute, std::string_view supported) {
  const std::string& name = attribute.name();
  if (name == "consumed_inputs") return;  // In opset 1, this is a hint about memory.
  if (name.starts_with("__")) return;     // ONNX reserves these for the tools that write them.

  const std::vector<std::string> entries = absl::StrSplit(std::string(supported), ' ', absl::SkipEmpty());
  for (const std::string& entry : entries) {
    const std::vector<std::string> name_and_values = absl::StrSplit(entry, absl::ByAnyChar("=|"));
    if (name_and_values[0] == name) return check_attribute_value(attribute, std::span(name_and_values).subspan(1));
  }
  refuse("the attribute %s is not supported", printable(name));
}

void check_graph(const onnx::GraphProto& graph, Diagnostics& diagnostics) {
  for (const onnx::ValueInfoProto& input : graph.input()) {
    diagnostics.attempt("input", input, [&] {
      if (!input.type().has_tensor_type()) refuse("sequences, maps and optional values are not supported");
      type_of(input.type().tensor_type().elem_type());
    });
  }
  for (const onnx::TensorProto& tensor : graph.initializer())
    diagnostics.attempt("initializer", tensor, [&] { type_of(tensor.data_type()); });
  for (const onnx::SparseTensorProto& tensor : graph.sparse_initializer())
    diagnostics.attempt("initializer", tensor.values(), [] { refuse("sparse tensors are not supported"); });

  for (const onnx::NodeProto& node : graph.node()) {
    const auto found = all_operators().find(node.op_type());
    const bool is_supported = diagnostics.attempt(node, [&] {
      if (!is_standard(node.domain()) || found == all_operators().end()) refuse("the operator is not supported");
    });
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (is_supported) diagnostics.attempt(node, [&] { check_attribute(attribute, found->second->attributes); });
      check_graph(attribute.g(), diagnostics);  // A subgraph, such as a branch of If. For other attributes it is empty.
    }
  }
}

}  // namespace

bool Diagnostics::attempt(const google::protobuf::MessageLite& part, const std::string& subject,
                          const std::string& name, absl::FunctionRef<void()> work) {
  try {
    work();
    return true;
  } catch (const Refusal& refusal) {
    const std::string reason = printable(subject) + ": " + refusal.what();
    if (!names_by_reason_.contains(reason)) reasons_.push_back(reason);
    names_by_reason_[reason].push_back(quote(name));
    refused_.insert(&part);
    return false;
  }
}

bool Diagnostics::attempt(const onnx::NodeProto& node, absl::FunctionRef<void()> work) {
  const std::string op = is_standard(node.domain()) ? node.op_type() : node.domain() + '.' + node.op_type();
  return attempt(node, op, label_of(node), work);
}

std::string Diagnostics::to_string() const {
  constexpr size_t kMaxNames = 8;
  std::string text;
  for (const std::string& reason : reasons_) {
    const std::span<const std::string> names = names_by_reason_.at(reason);
    const size_t shown = std::min(names.size(), kMaxNames);
    const std::string more = names.size() > shown ? formatted(" and %d more", names.size() - shown) : "";
    text += formatted("\n  %s (at %s%s)", reason, absl::StrJoin(names.first(shown), ", "), more);
  }
  return text;
}

const std::string& label_of(const onnx::NodeProto& node) {
  return node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
}

Diagnostics check_support(const Model& model) {
  if (model.opset() < 1 || model.opset() > kNewestOpset)
    refuse("it uses opset %d, but this release of Lazuli knows 1 to %d", model.opset(), kNewestOpset);
  Diagnostics diagnostics;
  check_graph(model.graph(), diagnostics);
  return diagnostics;
}

}  // namespace lazuli::onnx_import
