// A parsed ONNX model, and access to the tensors that it stores, whether in the file itself or in external files.
#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "lazuli/base/file_bytes.h"
#include "lazuli/io/arrays/stored_tensor.h"
#include "lazuli/io/onnx/values/value.h"
#include "lazuli/io/onnx_module.h"

namespace lazuli::onnx_import {

class Model {
 public:
  /// Refuses bytes that are not a complete model. In a model from PyTorch, it splits the parameters that the exporter
  /// has merged (see equal_parameters.h), so graph() may have more initializers than the file.
  explicit Model(const OnnxSource& source);

  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  /// Gives up the pages of external files that have been looked at.
  ~Model();

  const onnx::GraphProto& graph() const { return proto_.graph(); }
  onnx::ModelProto& proto() { return proto_; }
  /// The opset version of the standard operators.
  int64_t opset() const { return opset_; }
  bool is_from_pytorch() const { return proto_.producer_name() == "pytorch"; }
  /// The main graph's initializer of that name, or null.
  const onnx::TensorProto* initializer(const std::string& name) const;

  /// A tensor that the model stores, under the name by which nodes read it.
  struct Stored {
    std::string name;
    onnx::TensorProto* tensor;
    /// True for the value of a Constant node, and false for an initializer.
    bool is_in_node;
  };
  /// The initializers and Constant values of the main graph and all subgraphs. A name that two subgraphs use is
  /// ambiguous, and is left out.
  const std::vector<Stored>& stored() const { return stored_; }
  /// If the initializer `name` was made by splitting, the name of the one that it copies. Otherwise empty.
  std::string split_from(const std::string& name) const;

  /// Decodes a tensor, and caches the result. It comes in the type of stored_dtype_of.
  const Array& elements(const onnx::TensorProto& tensor) const;
  /// The raw data of a tensor that is stored outside its message. The result has only bytes and an owner.
  StoredTensor external_bytes(const onnx::TensorProto& tensor) const;
  /// The paths of all such files.
  std::set<std::filesystem::path> external_files() const;

 private:
  onnx::ModelProto proto_;
  OnnxSource source_;
  std::vector<std::string_view> left_in_place_;
  mutable std::map<std::filesystem::path, std::shared_ptr<const FileBytes>> external_files_;
  int64_t opset_ = 0;
  std::map<std::string, const onnx::TensorProto*> initializers_;
  std::vector<Stored> stored_;
  std::map<std::string, std::string> split_from_;
  mutable std::map<const onnx::TensorProto*, Array> elements_;
};

/// Converts a TensorProto::DataType, and refuses one that is not supported.
Type type_of(int64_t data_type);
Shape shape_of(const onnx::TensorProto& tensor);

/// Whether an attribute holds an element type, as Cast's "to" does.
bool names_type(const onnx::AttributeProto& attribute);
/// The type that such an attribute holds. It is a number, or in opset 1 a name.
Type type_named_by(const onnx::AttributeProto& attribute);
/// Whether an attribute keeps its default. Exporters write an empty string or list for that.
bool is_unset(const onnx::AttributeProto& attribute);

/// Whether all elements are equal.
bool is_uniform(const Array& values);

/// Whether `domain` is that of ONNX's standard operators.
bool is_standard(const std::string& domain);

/// "Conv", or outside the standard domain "com.microsoft.Gelu".
std::string operator_name(const onnx::NodeProto& node);

}  // namespace lazuli::onnx_import
