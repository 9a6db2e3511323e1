// What becomes of each tensor that a model stores: its role, its name, and the weight that it is tied to.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lazuli/io/onnx/model/roles.h"

namespace lazuli::onnx_import {

struct Weight {
  const onnx::TensorProto* tensor = nullptr;
  Role role = Role::kFolded;
  /// The parameter's. Where an exporter has made up the tensor's name, this is one in its module.
  std::string name;
  /// The name of the tensor that holds its values in the file.
  std::string name_in_file;
  /// The weight of which this is a copy, as exporters write a tied output layer or a module that is called twice. Else
  /// empty. That one may be tied too.
  std::string tied_to;
  bool is_transposed_copy = false;
  /// Whether a shape, an axis or the like follows from it.
  bool is_static = false;
};

class Weights {
 public:
  /// `model` outlives it.
  explicit Weights(const Model& model);

  /// By the name that nodes read it by. Null if the model does not store it.
  const Weight* find(const std::string& name) const;

 private:
  std::string name_of_tied_table(const std::string& name) const;
  std::string name_in_module(const std::string& name, Role role) const;
  bool have_one_parameter(const std::string& name, const std::string& other) const;
  void tie(const std::string& name, Weight& copy) const;

  const Model& model_;
  TorchRecord record_;
  Uses uses_;
  std::map<std::string, Weight> weights_;
  /// The names of the matrices that may be weights, in the model's order.
  std::vector<std::string> matrices_;
};

}  // namespace lazuli::onnx_import
