#include "lazuli/compiler/parameters.h"

#include <algorithm>

#include "lazuli/base/random.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/device/runtime/buffer_memory.h"
#include "lazuli/device/tensor/samples.h"

namespace lazuli {
namespace {

std::string parameter_label(std::string_view name) { return "parameter " + quote(name); }

/// Whether the ONNX importer has turned a duplicate weight into a view of the weight that it equals. Such a node keeps
/// the name that the exporter made up for it.
bool is_tied_copy(const GraphData& graph, const Node& node) {
  return (node.name.starts_with("val_") || node.name.starts_with("onnx::")) && node.inputs.size() == 1 &&
         graph.nodes[node.inputs[0]].kind == NodeKind::kParameter;
}

absl::StatusOr<Buffer> initial_buffer(const Node& node, const Device& device, uint64_t seed) {
  if (node.initial_values != nullptr) return Buffer::of_weights(device, *node.initial_values);
  Random random(seed, node.name);
  return Buffer::filled(device, node.type, /*batch=*/0, [&](const Array& piece) {
    void* const elements = piece.bytes().data();
    for (int64_t i = 0; i < piece.shape()[0]; ++i) {
      double scale = 1;
      if (node.init.kind == Init::Kind::kNormal) scale = random.normal();
      if (node.init.kind == Init::Kind::kUniform) scale = 2 * random.uniform() - 1;
      const bool is_constant = node.init.kind == Init::Kind::kConstant;
      write_element(elements, node.type.dtype, i,
                    is_constant ? node.init.value : scale * static_cast<double>(node.init.value));
    }
  });
}

}  // namespace

absl::StatusOr<Parameters> ParameterStore::create(const Graph& graph, NodeKind kind, const Device& device,
                                                  uint64_t seed) {
  LZ_RETURN_IF_ERROR(graph.status());
  auto store = std::make_shared<ParameterStore>(device);
  for (const Node& node : GraphData::of(graph).nodes) {
    if (is_tied_copy(GraphData::of(graph), node)) store->tied_copies_.insert(node.name);
    if (node.kind != kind) continue;
    LZ_ASSIGN_OR_RETURN(Buffer buffer, within(parameter_label(node.name), initial_buffer(node, device, seed)));
    const FileBytes* const file = buffer.storage().file();
    if (file != nullptr) store->in_files_[file].push_back(buffer);
    store->buffers_.emplace(node.name, std::move(buffer));
    if (!node.imported.alias.empty()) store->aliases_.emplace(node.name, node.imported.alias);
  }
  return Parameters(std::move(store));
}

absl::Status ParameterStore::check_files() const {
  const auto is_still_there = [](const Buffer& buffer) { return buffer.storage().file() != nullptr; };
  for (const auto& [file, buffers] : in_files_) {
    if (std::ranges::any_of(buffers, is_still_there)) LZ_RETURN_IF_ERROR(file->check_unchanged());
  }
  return absl::OkStatus();
}

absl::StatusOr<Buffer> ParameterStore::find(std::string_view name) const {
  const auto found = buffers_.find(name);
  if (found == buffers_.end()) return error(absl::StatusCode::kNotFound, "there is no %s", parameter_label(name));
  return found->second;
}

absl::StatusOr<Parameters> Parameters::create(const Graph& graph, const Device& device, uint64_t seed) {
  return ParameterStore::create(graph, NodeKind::kParameter, device, seed);
}

const Device& Parameters::device() const { return store_->device(); }

absl::StatusOr<Array> Parameters::get(std::string_view name) const {
  LZ_ASSIGN_OR_RETURN(const Buffer buffer, store_->find(name));
  const auto lock = store_->lock_for_reading();
  return buffer.read();
}

absl::StatusOr<Arrays> Parameters::get_all() const {
  const auto lock = store_->lock_for_reading();
  Arrays all;
  for (const auto& [name, buffer] : store_->buffers()) {
    LZ_ASSIGN_OR_RETURN(all[name], buffer.read());
  }
  return all;
}

absl::Status Parameters::set(std::string_view name, std::span<const float> values) const {
  return set_bytes(name, DType::kF32, std::as_bytes(values));
}

absl::Status Parameters::set(std::string_view name, std::span<const double> values) const {
  return set_bytes(name, DType::kF64, std::as_bytes(values));
}

absl::Status Parameters::set_bytes(std::string_view name, DType dtype, std::span<const std::byte> bytes) const {
  LZ_ASSIGN_OR_RETURN(const Buffer buffer, store_->find(name));
  const int64_t count = std::ssize(bytes) / size_of(dtype);
  const DType own = as_if_converted({dtype}, buffer.type()).dtype;
  LZ_RETURN_IF_ERROR(within(parameter_label(name), count_samples(buffer.type(), own, count).status()));
  if (own != dtype) {
    LZ_ASSIGN_OR_RETURN(const Array values, Array::zeros(dtype, buffer.type().shape));
    std::ranges::copy(bytes, values.bytes().begin());
    return set_all({{std::string(name), values}});
  }

  const auto lock = store_->lock_for_writing();
  return buffer.upload(bytes);
}

absl::Status Parameters::set_all(const Arrays& values) const {
  std::vector<std::pair<Buffer, Array>> writes;
  for (const auto& [name, array] : values) {
    LZ_ASSIGN_OR_RETURN(const Buffer buffer, store_->find(name));
    const TensorType& type = buffer.type();
    LZ_RETURN_IF_ERROR(
        within(parameter_label(name), count_samples(type, as_if_converted(array.type(), type)).status()));
    LZ_ASSIGN_OR_RETURN(Array converted, within(parameter_label(name), array.as(type.dtype)));
    writes.emplace_back(buffer, std::move(converted));
  }

  const auto lock = store_->lock_for_writing();
  for (const auto& [buffer, array] : writes) LZ_RETURN_IF_ERROR(buffer.write(array));
  return absl::OkStatus();
}

}  // namespace lazuli
