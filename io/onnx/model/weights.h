// Decides what becomes of each tensor that a model stores: its role, the name of its parameter, and whether it is tied
// to another. The translator and write_back both go by these decisions, which is how trained weights find their way
// back.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "lazuli/io/onnx/model/roles.h"

namespace lazuli::onnx_import {

struct Weight {
  const onnx::TensorProto* tensor = nullptr;
  Role role = Role::kFolded;
  /// The parameter's name. If the exporter has made up the tensor's name, this is its name in the PyTorch module.
  std::string name;
  /// The name of the tensor that holds its values in the file.
  std::string name_in_file;
  /// The tensor of which this one is a copy, or empty. Exporters write such copies for a tied output layer, and for a
  /// module that is called twice. The original may itself be tied to a third tensor.
  std::string tied_to;
  bool is_transposed_copy = false;
  /// Whether a shape, an axis or the like is computed from it.
  bool is_static = false;
};

class Weights {
 public:
  /// `model` must outlive this object.
  explicit Weights(const Model& model);

  /// Takes the name by which nodes read the tensor. Returns null if the model does not store it.
  const Weight* find(const std::string& name) const;

 private:
  /// The name for the parameter of the stored tensor `name`. A new name is added to `taken`.
  std::string choose_name(const std::string& name, Role role, std::set<std::string>& taken) const;
  std::string name_of_tied_table(const std::string& name) const;
  std::string name_in_module(const std::string& name, Role role) const;

  bool come_from_same_parameter(const std::string& name, const std::string& other) const;
  void find_original(const std::string& name, Weight& copy) const;

  const Model& model_;
  TorchRecord record_;
  Uses uses_;
  std::map<std::string, Weight> weights_;
  /// The matrices and the renamed tensors that may be weights, in the model's order.
  std::vector<std::string> maybe_tied_;
};

}  // namespace lazuli::onnx_import
