// Finds out how a model uses each of its tensors, which is the main evidence for whether a stored tensor is a weight.
//
// It takes two passes over the nodes. A forward pass marks the tensors that depend on the data, and pairs matmuls with
// their biases. A backward pass then gives each tensor its most telling use, looking through nodes that only reshape,
// slice or cast it.
#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <set>
#include <string>

namespace lazuli::onnx_import {

/// In order of precedence: if a tensor has several uses, the one that comes last in this list counts.
enum class UseKind : uint8_t {
  kNone,       ///< At most its shape or type is read.
  kLiteral,    ///< An exponent, a bound, an epsilon, or an operand of a comparison or a Where.
  kOperand,    ///< Any use not listed here, such as an operand of Add or Mul, or the left operand of a matmul.
  kBias,       ///< An Add adds it to the result of a matmul or convolution of the data with a stored tensor.
  kWeight,     ///< The weight or bias input of a layer, or the right operand of a MatMul with the data.
  kTable,      ///< Gather reads from it, as from an embedding table.
  kStatistic,  ///< A batch normalisation's running mean or variance.
  kStatic,     ///< A shape, an axis or the like is computed from it, so it must be known at import.
};

struct Use {
  UseKind kind = UseKind::kNone;
  /// The node that uses the tensor in this way, and at which input. Null for kNone, and for an output of the graph.
  const onnx::NodeProto* node = nullptr;
  int input = 0;
  /// Whether an Expand or a Tile repeats the tensor on its way to that node.
  bool is_repeated = false;
};

class Uses {
 public:
  /// `graph` must outlive this object.
  explicit Uses(const onnx::GraphProto& graph);

  Use of(const std::string& tensor) const;
  /// Whether its values, and not only its shape, depend on an input that has no default.
  bool depends_on_data(const std::string& tensor) const { return from_data_.contains(tensor); }
  /// The tensor that an Add adds to the result of a matmul or a convolution. Empty if there is none.
  std::string bias_after(const onnx::NodeProto& node) const;
  /// Whether `tensor` is such a bias, but is added by a different PyTorch module, and so may not belong to the layer.
  bool is_added_from_outside(const std::string& tensor) const { return added_from_outside_.contains(tensor); }

 private:
  /// A matmul or a convolution of the data with a tensor that does not depend on the data.
  struct LinearMap {
    std::string module;
    std::string bias;
  };

  void forward_pass(const onnx::GraphProto& graph);
  void note_bias(const onnx::NodeProto& add, int input);

  void backward_pass(const onnx::GraphProto& graph);
  Use use_by(const onnx::NodeProto& node, int input) const;
  UseKind direct_use_by(const onnx::NodeProto& node, int input) const;
  UseKind use_by_add(const onnx::NodeProto& add, int input) const;

  std::set<std::string> from_data_;
  /// By the name of their result.
  std::map<std::string, LinearMap> linear_maps_;
  std::set<std::string> added_from_outside_;
  std::set<std::string> sqrt_inputs_;
  std::map<std::string, Use> uses_;
};

/// Whether the node's inputs after the first are a weight, a bias and so on.
bool is_layer(const onnx::NodeProto& node);
/// What PyTorch calls the tensor at this input: "weight", "bias", "running_mean" or "running_var".
std::string role_name(const onnx::NodeProto& node, int input);
/// False if the node reads only the shape or the type of this input.
bool reads_values(const onnx::NodeProto& node, int input);
/// The names of all tensors in `graph` and its subgraphs.
std::set<std::string> tensor_names(const onnx::GraphProto& graph);

}  // namespace lazuli::onnx_import
