// Collects everything that prevents the import of a model, so that the user gets one message with all of it.
#pragma once

#include <absl/functional/function_ref.h>

#include <set>
#include <string>
#include <vector>

#include "lazuli/io/onnx/model/model.h"

namespace lazuli::onnx_import {

class Diagnostics {
 public:
  /// Runs `work`, and returns whether it succeeded. If it throws a Refusal, that is recorded against the node.
  bool attempt(const onnx::NodeProto& node, absl::FunctionRef<void()> work);
  /// The same for a tensor, whose `role` in the model is "input", "output" or "initializer".
  template <typename Tensor>
  bool attempt(const char* role, const Tensor& tensor, absl::FunctionRef<void()> work) {
    return attempt(tensor, role, tensor.name(), work);
  }

  /// Whether an attempt on this node or tensor has failed.
  bool has_refused(const google::protobuf::MessageLite& part) const { return refused_.contains(&part); }
  bool empty() const { return reasons_.empty(); }
  /// A line that says what is missing, and below it the list, unless that would only repeat it.
  std::string summary() const;

  /// One line for each distinct reason, with the first names of the nodes or tensors that it applies to.
  std::string to_string() const;

 private:
  bool attempt(const google::protobuf::MessageLite& part, const std::string& subject, const std::string& name,
               absl::FunctionRef<void()> work);

  /// In the order in which they first occurred.
  std::vector<std::string> reasons_;
  std::map<std::string, std::vector<std::string>> names_by_reason_;
  std::set<const google::protobuf::MessageLite*> refused_;
};

/// What messages call a node: its name, or if it has none, the name of its first output.
const std::string& label_of(const onnx::NodeProto& node);

/// Finds the unsupported operators, attributes and types. This needs no shapes, so it comes before the translation.
Diagnostics check_support(const Model& model);

}  // namespace lazuli::onnx_import
