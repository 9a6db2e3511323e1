// What a model does with each of its tensors.
#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <set>
#include <string>

namespace lazuli::onnx_import {

/// Of a tensor's several uses, the one that stands last here counts.
enum class UseKind : uint8_t {
  kNone,       ///< At most its shape or type is read.
  kLiteral,    ///< An exponent, a bound, an epsilon, or a side of a comparison or choice.
  kOperand,    ///< Anything else, such as an operand of Add or Mul, or the left side of a product.
  kBias,       ///< It is added to the product of the data and a stored tensor.
  kWeight,     ///< The weight or bias of a layer, or the right side of a product with the data.
  kTable,      ///< Gather takes from it.
  kStatistic,  ///< A batch normalisation's running mean or variance.
  kStatic,     ///< A shape, an axis or the like follows from it, so it has to be known at import.
};

struct Use {
  UseKind kind = UseKind::kNone;
  /// Where it is used so, perhaps after reshaping, slicing or casting. Null for kNone.
  const onnx::NodeProto* node = nullptr;
  int input = 0;
  /// Whether an Expand or a Tile repeats it on the way there.
  bool is_repeated = false;
};

class Uses {
 public:
  /// `graph` outlives it.
  explicit Uses(const onnx::GraphProto& graph);

  Use of(const std::string& tensor) const;
  /// Whether its values, and not only its shape, depend on an input that has no default.
  bool depends_on_data(const std::string& tensor) const { return from_data_.contains(tensor); }
  /// The tensor that is added to the result of a product as its bias. Empty if there is none.
  std::string bias_after(const onnx::NodeProto& product) const;
  /// Whether `tensor` is added to a product by another module than the product's own, and so may be no layer's bias.
  bool is_added_from_outside(const std::string& tensor) const { return added_from_outside_.contains(tensor); }

 private:
  void follow_data(const onnx::GraphProto& graph);
  void note_uses(const onnx::GraphProto& graph);
  Use use_by(const onnx::NodeProto& node, int input) const;
  UseKind kind_of_addend(const onnx::NodeProto& node, int input) const;

  std::set<std::string> from_data_;
  /// The products of the data and a tensor that does not depend on it, with their biases.
  std::map<std::string, std::string> biases_;
  std::map<std::string, std::string> modules_of_products_;
  std::set<std::string> added_from_outside_;
  std::set<std::string> under_roots_;
  std::map<std::string, Use> uses_;
};

/// Whether the node's inputs after the first are a weight, a bias and so on.
bool is_layer(const onnx::NodeProto& node);
/// What PyTorch calls the tensor in that place: "weight", "bias", "running_mean" or "running_var".
std::string role_name(const onnx::NodeProto& node, int input);
/// False where only a tensor's shape or type is read.
bool reads_values(const onnx::NodeProto& node, int input);
/// Those of `graph` and of its branches.
std::set<std::string> tensor_names(const onnx::GraphProto& graph);

}  // namespace lazuli::onnx_import
