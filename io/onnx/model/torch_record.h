// What PyTorch's exporters leave in a model about the module that it came from.
#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace lazuli::onnx_import {

/// The newer exporter says which tensors were parameters, and its optimiser which ones it has folded into others.
/// A "target" is a tensor's name in the module, as in "bert.pooler.dense.weight". For other models all this is empty.
class TorchRecord {
 public:
  explicit TorchRecord(const onnx::GraphProto& graph);

  /// True for a parameter, false for a buffer or a constant, and nothing for a name that is not recorded.
  std::optional<bool> is_parameter(const std::string& target) const;
  /// Whether all of the module's tensors are recorded, and not only those that remain initializers.
  bool is_complete() const { return !targets_by_placeholder_.empty(); }
  bool is_folded(const std::string& initializer) const { return folded_from_.contains(initializer); }
  /// Whether some initializer has been folded from `target`.
  bool has_been_folded(const std::string& target) const;
  /// The initializer itself if it is a target, and else the targets that it was folded from.
  std::vector<std::string> targets_of(const std::string& initializer) const;
  /// The targets among the arguments of the PyTorch call that `node` is a part of.
  std::vector<std::string> targets_passed_to(const onnx::NodeProto& node) const;

 private:
  void read_signature(const std::string& signature);

  std::map<std::string, bool> is_parameter_;
  std::map<std::string, std::string> targets_by_placeholder_;
  std::map<std::string, std::vector<std::string>> folded_from_;
};

/// These two add to the record, for a new initializer.
void record_folded(onnx::GraphProto& graph, const onnx::TensorProto& initializer, const std::string& target);
void record_constant(onnx::GraphProto& graph, const onnx::TensorProto& initializer);

/// The text of the PyTorch call that `node` is a part of. Empty if it is not recorded.
std::string recorded_call(const onnx::NodeProto& node);
/// The names of the tensors that were passed to that call, in its own spelling.
std::vector<std::string> recorded_arguments(const onnx::NodeProto& node);
/// The module whose code `node` came from, as in "bert.pooler.dense", by its metadata or its name. That of the whole
/// model is empty.
std::optional<std::string> module_of(const onnx::NodeProto& node);

/// Whether an exporter has made up this name, as it does "val_92", "onnx::MatMul_7" and "153".
bool is_generated_name(const std::string& name);
/// What follows the last dot.
std::string last_component(const std::string& name);

}  // namespace lazuli::onnx_import
