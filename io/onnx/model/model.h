// A parsed model, and the values of its tensors.
#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "lazuli/io/onnx/values/value.h"
#include "lazuli/io/onnx_module.h"

namespace lazuli::onnx_import {

class Model {
 public:
  /// Refuses what is not a whole model.
  explicit Model(const OnnxSource& source);

  const onnx::GraphProto& graph() const { return proto_.graph(); }
  onnx::ModelProto& proto() { return proto_; }
  /// Of the standard operators.
  int64_t opset() const { return opset_; }
  bool is_from_pytorch() const { return proto_.producer_name() == "pytorch"; }
  /// Of the main graph. Null if there is none.
  const onnx::TensorProto* initializer(const std::string& name) const;

  /// A tensor that the file holds, under the name that nodes read it by.
  struct Stored {
    std::string name;
    onnx::TensorProto* tensor;
    bool is_in_node;
  };
  /// The initializers of all graphs, and the values of Constant nodes. A name that two branches use is left out.
  const std::vector<Stored>& stored() const { return stored_; }
  /// If the file has no tensor `name`, which was split from an initializer with equal values: that one's name.
  std::string split_from(const std::string& name) const;

  /// Floats in the type that we compute them in, and the others as f64. They are read once.
  const Array& elements(const onnx::TensorProto& tensor) const;
  /// The bytes of a tensor that is kept in another file.
  std::string external_bytes(const onnx::TensorProto& tensor) const;
  /// All such files.
  std::set<std::filesystem::path> external_files() const;

 private:
  onnx::ModelProto proto_;
  std::filesystem::path path_;
  int64_t opset_ = 0;
  std::map<std::string, const onnx::TensorProto*> initializers_;
  std::vector<Stored> stored_;
  std::map<std::string, std::string> split_from_;
  mutable std::map<const onnx::TensorProto*, Array> elements_;
};

/// For a TensorProto::DataType. It refuses one that we have no type for.
Type type_of(int64_t data_type);

/// Whether an attribute's number is such a type.
bool names_type(const onnx::AttributeProto& attribute);
/// That type. Opset 1 spells its name.
Type type_named_by(const onnx::AttributeProto& attribute);
/// Exporters write an empty string or list for an attribute that keeps its default.
bool is_unset(const onnx::AttributeProto& attribute);

bool is_uniform(const Array& values);

bool is_standard(const std::string& domain);

}  // namespace lazuli::onnx_import
