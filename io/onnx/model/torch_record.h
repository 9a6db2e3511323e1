// Reads the metadata that PyTorch's exporters leave in a model about the torch.nn.Module that it came from.
//
// PyTorch has two exporters. The newer one (dynamo=True, the default) records which tensors were parameters, which
// initializers its optimiser has constant-folded from which tensors, and the torch.fx call behind each node. The older
// one (dynamo=False, based on TorchScript) leaves only the names of nodes and tensors.
//
// Two terms are torch.export's. A *target* is a tensor's name in the module, such as "bert.pooler.dense.weight". A
// *placeholder* is the name under which calls refer to it, such as "p_bert_pooler_dense_weight".
#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace lazuli::onnx_import {

/// The newer exporter's record. For any other model it is empty.
class TorchRecord {
 public:
  explicit TorchRecord(const onnx::GraphProto& graph);

  /// True for a parameter, false for a buffer or a constant, and nothing for a name that is not recorded.
  std::optional<bool> is_parameter(const std::string& target) const;
  /// Whether all of the module's tensors are recorded, and not only those that are still initializers.
  bool is_complete() const { return !targets_by_placeholder_.empty(); }
  /// Whether an initializer is the result of constant folding.
  bool is_folded(const std::string& initializer) const { return folded_from_.contains(initializer); }
  /// Whether some initializer has been folded from `target`.
  bool has_been_folded(const std::string& target) const;
  /// The initializer itself if it is a target, and otherwise the targets that it was folded from.
  std::vector<std::string> targets_of(const std::string& initializer) const;
  /// The targets among the arguments of the PyTorch call that `node` came from.
  std::vector<std::string> targets_passed_to(const onnx::NodeProto& node) const;

 private:
  void read_signature(const std::string& signature);

  std::map<std::string, bool> is_parameter_;
  std::map<std::string, std::string> targets_by_placeholder_;
  std::map<std::string, std::vector<std::string>> folded_from_;
};

/// These record a new initializer in `graph`, as folded from `target` or as a constant. A TorchRecord that is made
/// afterwards sees it.
void record_folded(onnx::GraphProto& graph, const onnx::TensorProto& initializer, const std::string& target);
void record_constant(onnx::GraphProto& graph, const onnx::TensorProto& initializer);

/// The text of the PyTorch call that `node` came from. It is empty if the call is not recorded.
std::string recorded_call(const onnx::NodeProto& node);
/// The tensors that were passed to that call: placeholders, and the results of other calls.
std::vector<std::string> recorded_arguments(const onnx::NodeProto& node);
/// The module that `node` came from, such as "bert.pooler.dense", according to its metadata or its name. The top-level
/// module has the empty name. This works for both exporters.
std::optional<std::string> module_of(const onnx::NodeProto& node);

/// Whether an exporter has made up this name, as with "val_92", "onnx::MatMul_7" and "153".
bool is_generated_name(const std::string& name);
/// The part of a name after its last dot.
std::string last_component(const std::string& name);

/// Whether the newer exporter has recorded that the node comes from a call of `function`, such as "aten.embedding_bag".
bool is_call_of(const onnx::NodeProto& node, const std::string& function);

}  // namespace lazuli::onnx_import
