// Which of a model's initializers are weights, that training should change. ONNX does not say, so it is told from how
// they are used and from their values. docs/onnx.md has the rules.
#pragma once

#include <map>
#include <string>

#include "lazuli/io/onnx/model.h"

namespace lazuli::onnx_import {

class Weights {
 public:
  /// `model` outlives it.
  explicit Weights(const Model& model);

  bool is_weight(const onnx::TensorProto& tensor) const;
  /// The embedding table of which `tensor` is a transposed copy, as exporters write a tied output layer. Else null.
  const onnx::TensorProto* tied_to(const onnx::TensorProto& tensor) const;

 private:
  /// Of a tensor's several uses, the highest counts.
  enum class Use : uint8_t { kNone, kOperand, kBias, kWeight, kTable, kStatistic };

  void note_uses(const onnx::GraphProto& graph);
  Use use_of(const std::string& name) const;

  const Model& model_;
  std::map<std::string, Use> uses_;
};

}  // namespace lazuli::onnx_import
