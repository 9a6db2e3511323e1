// All that stands in the way of importing a model, for one message.
#pragma once

#include <absl/functional/function_ref.h>

#include <set>
#include <string>
#include <vector>

#include "lazuli/io/onnx/model/model.h"

namespace lazuli::onnx_import {

class Diagnostics {
 public:
  /// These run `work`, and note a refusal under the operator, or under `role`. They return whether there was none.
  bool attempt(const onnx::NodeProto& node, absl::FunctionRef<void()> work);
  template <typename Tensor>
  bool attempt(const char* role, const Tensor& tensor, absl::FunctionRef<void()> work) {
    return attempt(tensor, role, tensor.name(), work);
  }

  /// Whether an attempt on that part of the model has failed.
  bool has_refused(const google::protobuf::MessageLite& part) const { return refused_.contains(&part); }
  bool empty() const { return reasons_.empty(); }
  /// A line for each reason, with the names that it holds for.
  std::string to_string() const;

 private:
  bool attempt(const google::protobuf::MessageLite& part, const std::string& subject, const std::string& name,
               absl::FunctionRef<void()> work);

  std::map<std::string, std::vector<std::string>> names_;
  std::vector<std::string> reasons_;
  std::set<const google::protobuf::MessageLite*> refused_;
};

/// What messages call a node: its name, or else its first output's.
const std::string& label_of(const onnx::NodeProto& node);

/// What can be found without translating: the operators, attributes and types that we lack.
Diagnostics check_support(const Model& model);

}  // namespace lazuli::onnx_import
