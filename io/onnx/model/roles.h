// Which of a model's stored tensors are weights, that training should change. ONNX does not say, so it is taken from
// PyTorch's record, or else told from their uses, names and values. docs/onnx.md has the rules.
#pragma once

#include <set>
#include <string>

#include "lazuli/io/onnx/model/model.h"
#include "lazuli/io/onnx/model/torch_record.h"
#include "lazuli/io/onnx/model/uses.h"

namespace lazuli::onnx_import {

enum class Role : uint8_t {
  kFolded,    ///< Its elements are known at import, and it is no parameter.
  kConstant,  ///< A frozen parameter.
  kDoubtful,  ///< A frozen parameter that may be a weight.
  kWeight,
};

class RoleClassifier {
 public:
  /// All three outlive it.
  RoleClassifier(const Model& model, const TorchRecord& record, const Uses& uses);

  /// It refuses a tensor that cannot be read.
  Role role_of(const Model::Stored& stored) const;

 private:
  std::optional<Role> recorded_role(const std::string& name, const Array& values, const Use& use) const;
  bool is_attribute_of_module(const std::string& name, const Array& values, const Use& use) const;
  bool is_of_layer(const std::string& name, const onnx::NodeProto& product) const;
  bool is_surely_weight(const std::string& name, const Array& values, const Use& use) const;
  bool is_weight_of_product(const std::string& name, const Array& values, const onnx::NodeProto& product) const;

  const Model& model_;
  const TorchRecord& record_;
  const Uses& uses_;
  /// The modules that do more than a linear layer does, and those that are a group normalisation.
  std::set<std::string> compound_modules_;
  std::set<std::string> group_norms_;
};

}  // namespace lazuli::onnx_import
