#include "lazuli/io/onnx/diagnostics.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

constexpr const char* kUnknownOperator = "the operator is not supported";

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

void check_graph(const onnx::GraphProto& graph, bool is_main, Diagnostics& diagnostics) {
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!is_main) break;  // A subgraph's inputs are whatever it is given.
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
    const auto found = all_operators().find(operator_name(node));
    const bool is_supported = diagnostics.attempt(node, [&] {
      if (found == all_operators().end()) refuse("%s", kUnknownOperator);
    });
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      if (is_supported) diagnostics.attempt(node, [&] { check_attribute(attribute, found->second->attributes); });
      if (attribute.has_g()) check_graph(attribute.g(), /*is_main=*/false, diagnostics);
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
  return attempt(node, operator_name(node), label_of(node), work);
}

std::string Diagnostics::summary() const {
  constexpr size_t kMaxNamed = 12;
  if (reasons_.size() == 1 && !reasons_[0].ends_with(kUnknownOperator)) return to_string().substr(3);

  // Missing operators are the most telling.
  std::vector<std::string> missing;
  std::vector<std::string> others;
  for (const std::string& reason : reasons_) {
    std::vector<std::string>& list = reason.ends_with(kUnknownOperator) ? missing : others;
    const std::string subject = reason.substr(0, reason.find(": "));
    if (std::ranges::count(list, subject) == 0) list.push_back(subject);
  }
  const std::span<const std::string> named = missing.empty() ? others : missing;
  const size_t shown = std::min(named.size(), kMaxNamed);
  const std::string list = absl::StrJoin(named.first(shown), ", ") +
                           (named.size() > shown ? formatted(" and %d more", named.size() - shown) : "");
  if (missing.empty()) return "it uses " + list + " in ways that are not supported" + to_string();
  return formatted("Lazuli lacks the operator%s %s", missing.size() > 1 ? "s" : "", list) + to_string();
}

std::string Diagnostics::to_string() const {
  constexpr size_t kMaxReasons = 16;
  constexpr size_t kMaxNames = 2;
  std::string text;
  for (const std::string& reason : std::span(reasons_).first(std::min(reasons_.size(), kMaxReasons))) {
    const std::span<const std::string> names = names_by_reason_.at(reason);
    const size_t shown = std::min(names.size(), kMaxNames);
    const std::string more = names.size() > shown ? formatted(" and %d more", names.size() - shown) : "";
    text += formatted("\n  %s (at %s%s)", reason, absl::StrJoin(names.first(shown), ", "), more);
  }
  return reasons_.size() > kMaxReasons ? text + formatted("\n  and %d more reasons", reasons_.size() - kMaxReasons)
                                       : text;
}

const std::string& label_of(const onnx::NodeProto& node) {
  return node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
}

Diagnostics check_support(const Model& model) {
  if (model.opset() < 1 || model.opset() > kNewestOpset)
    refuse("it uses opset %d, but this release of Lazuli knows 1 to %d", model.opset(), kNewestOpset);
  Diagnostics diagnostics;
  check_graph(model.graph(), /*is_main=*/true, diagnostics);
  return diagnostics;
}

}  // namespace lazuli::onnx_import
