// Decides which of a model's stored tensors are weights that training should change. ONNX does not say. The answer
// comes from PyTorch's record if the model has one, and is otherwise inferred from each tensor's use, name and values.
// Training a constant would silently damage the model, so whatever is uncertain is frozen and reported. docs/onnx.md
// has the rules.
#pragma once

#include <set>
#include <string>

#include "lazuli/io/onnx/model/model.h"
#include "lazuli/io/onnx/model/torch_record.h"
#include "lazuli/io/onnx/model/uses.h"

namespace lazuli::onnx_import {

/// In order of increasing likelihood of being trained.
enum class Role : uint8_t {
  kFolded,    ///< A known value that is constant-folded at import, and does not become a parameter.
  kConstant,  ///< A frozen parameter.
  kDoubtful,  ///< A frozen parameter that may be a weight, and that the user is told about.
  kWeight,    ///< A trainable parameter.
};

class RoleClassifier {
 public:
  /// All three arguments must outlive the classifier.
  RoleClassifier(const Model& model, const TorchRecord& record, const Uses& uses);

  /// Refuses a tensor that cannot be decoded.
  Role role_of(const Model::Stored& stored) const;

 private:
  /// What PyTorch's record says about an initializer, if anything.
  std::optional<Role> recorded_role(const std::string& name, const Array& values, const Use& use) const;
  /// Whether an initializer that the record does not cover is certain to be a constant.
  bool is_surely_constant(const std::string& name, const Array& values, const Use& use) const;
  /// Whether it is certain to be a weight.
  bool is_surely_weight(const std::string& name, const Array& values, const Use& use) const;
  /// That question for a tensor whose use is UseKind::kWeight, and for the right operand of a MatMul in particular.
  bool is_surely_layer_weight(const std::string& name, const Array& values, const Use& use) const;
  bool is_surely_matmul_weight(const std::string& name, const Array& values, const onnx::NodeProto& matmul) const;

  /// Whether a tensor was a parameter or a buffer of a PyTorch module, as opposed to a number in its code.
  bool is_attribute_of_module(const std::string& name, const Array& values, const Use& use) const;
  /// Whether the weight's name, or a bias, shows that a matmul or a convolution is a layer.
  bool has_signs_of_layer(const std::string& name, const onnx::NodeProto& node) const;

  const Model& model_;
  const TorchRecord& record_;
  const Uses& uses_;
  /// The PyTorch modules that do more than a linear layer does, or that contain other modules.
  std::set<std::string> compound_modules_;
  /// The modules that are a GroupNorm, which is exported as an InstanceNormalization followed by a Mul and an Add.
  std::set<std::string> group_norms_;
};

}  // namespace lazuli::onnx_import
