// Quantises a network's weights, and writes them in the layout that an engine loads.
#include <algorithm>
#include <cmath>
#include <limits>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/chess/formats/readers.h"
#include "lazuli/chess/nets/bullet_names.h"
#include "lazuli/chess/nets/engine_files.h"
#include "lazuli/compiler/program.h"
#include "lazuli/graph/introspection.h"

namespace lazuli::chess {
namespace {

/// Appends `scaled` as a T, and returns what was written. Nothing if it does not fit.
template <typename T>
std::optional<double> append_as(double scaled, bool round, std::string& bytes) {
  if (std::is_integral_v<T>) scaled = round ? std::round(scaled) : std::trunc(scaled);
  const bool fits = scaled >= std::numeric_limits<T>::lowest() && scaled <= std::numeric_limits<T>::max();
  if (!fits) return std::nullopt;
  const auto value = static_cast<T>(scaled);
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  return value;
}

absl::StatusOr<Array> values_to_export(const Graph& graph, const Parameters& parameters, const std::string& name) {
  LZ_ASSIGN_OR_RETURN(Program program, Program::compile(graph, parameters, {.outputs = {{name}}}));
  if (!program.inputs().empty()) return invalid("it depends on the input %s", quote(program.inputs()[0].name));
  LZ_RETURN_IF_ERROR(program.run());
  return program.read(name);
}

/// Appends `values`, and replaces each with the one that the engine gets.
absl::StatusOr<Export::Entry> quantize(const ExportedTensor& tensor, const Array& values, std::string& bytes) {
  constexpr std::array kAppend = {append_as<int8_t>, append_as<int16_t>, append_as<int32_t>, append_as<float>};
  const auto type = static_cast<size_t>(tensor.type);
  const Shape& shape = values.shape();
  if (!std::isnormal(tensor.multiplier)) return invalid("the multiplier cannot be %g", tensor.multiplier);
  if (tensor.transpose && shape.rank() != 2)
    return invalid("only a matrix can be transposed, not %s", shape.to_string());

  Export::Entry entry = {std::ssize(bytes), tensor.transpose ? Shape{shape[1], shape[0]} : shape};
  const int64_t count = shape.elements();
  for (int64_t i = 0; i < count; ++i) {
    // Element i of the transposed matrix is in row i % shape[0] and column i / shape[0] of the original.
    const int64_t position = tensor.transpose ? i % shape[0] * shape[1] + i / shape[0] : i;
    const double value = values.at(position);
    const std::optional<double> written = kAppend[type](value * tensor.multiplier, tensor.round, bytes);
    if (!written) {
      return error(absl::StatusCode::kOutOfRange, "element %d is %g, and %g times that overflows %s", position, value,
                   tensor.multiplier, tensor.type_name());
    }

    values.set(position, *written / tensor.multiplier);
    const double change = std::abs(*written / tensor.multiplier - value);
    entry.largest = std::max(entry.largest, std::abs(*written));
    entry.largest_error = std::max(entry.largest_error, change);
    entry.mean_error += change / static_cast<double>(count);
  }
  entry.size = std::ssize(bytes) - entry.offset;
  return entry;
}

/// For each node, whether one of `roots` depends on it.
std::vector<bool> ancestors_of(const std::vector<NodeInfo>& nodes, const std::vector<int>& roots) {
  std::vector<bool> is_ancestor(nodes.size());
  for (const int root : roots) is_ancestor[root] = true;
  for (size_t index = nodes.size(); index-- > 0;) {
    if (!is_ancestor[index]) continue;
    for (const int input : nodes[index].inputs) is_ancestor[input] = true;
  }
  return is_ancestor;
}

/// The graph as the engine computes it: the exported nodes have their `quantized` values, and the other parameters
/// those of `parameters`.
absl::StatusOr<Graph> as_engine_sees_it(const Graph& graph, const std::vector<NodeInfo>& nodes,
                                        const Parameters& parameters, const std::map<int, Array>& quantized) {
  std::map<int, Array> values = quantized;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    const NodeInfo& node = nodes[index];
    if (quantized.contains(index)) continue;
    if (node.kind == "parameter") {
      LZ_ASSIGN_OR_RETURN(values[index], parameters.get(node.tensor.name()));
    } else if (node.kind == "fake_quantize" && quantized.contains(node.inputs[0])) {
      values[index] = quantized.at(node.inputs[0]);  // An engine does not round its weights a second time.
    }
  }
  return replace_with_values(graph, values);
}

/// A node that depends on no input is a weight that the engine needs, or a part of one. If it is made of both an
/// exported parameter and one that is left out, the engine would run another network than the graph.
absl::Status check_whole_weights(const std::vector<NodeInfo>& nodes, const std::vector<bool>& is_used,
                                 const std::vector<bool>& is_exported) {
  // What a node depends on: any input, some exported parameter, and some parameter that is left out.
  struct Origin {
    bool has_input = false;
    std::optional<int> exported;
    std::optional<int> left_out;
  };
  std::vector<Origin> origins(nodes.size());
  for (int index = 0; index < std::ssize(nodes); ++index) {
    const NodeInfo& node = nodes[index];
    Origin& origin = origins[index];
    origin.has_input = node.kind == "input";
    if (node.tensor.trainable()) (is_exported[index] ? origin.exported : origin.left_out) = index;
    for (const int input : node.inputs) {
      origin.has_input |= origins[input].has_input;
      origin.exported = std::max(origin.exported, origins[input].exported);
      origin.left_out = std::max(origin.left_out, origins[input].left_out);
    }

    if (!is_used[index] || origin.has_input || !origin.exported || !origin.left_out) continue;
    const std::string name = node.tensor.name();
    return invalid("the parameter %s would be left out, but the network combines it with %s. Export their result%s",
                   quote(nodes[*origin.left_out].tensor.name()), quote(nodes[*origin.exported].tensor.name()),
                   name.empty() ? "" : ", " + quote(name));
  }
  return absl::OkStatus();
}

}  // namespace

int node_named(const std::vector<NodeInfo>& nodes, const std::string& name) {
  const auto is_copy = [&](const NodeInfo& node) {
    if (node.kind == "cast") return node.tensor.dtype() == nodes[node.inputs[0]].tensor.dtype();
    return node.kind == "identity" || node.kind == "stop_gradient";
  };
  int index = 0;
  while (nodes[index].tensor.name() != name) ++index;
  while (is_copy(nodes[index])) index = nodes[index].inputs[0];
  return index;
}

std::vector<int32_t> Export::integers_of(size_t entry) const {
  const std::string_view stored = bytes_of(entry);
  std::vector<int32_t> values(entries[entry].shape.elements());
  const size_t width = stored.size() / values.size();
  for (size_t i = 0; i < values.size(); ++i) values[i] = signed_little_endian(stored.substr(i * width, width));
  return values;
}

std::vector<ExportedTensor> standard_layout(const Graph& graph) {
  return {{.name = name_in(graph, "l0w"), .multiplier = 255},
          {.name = name_in(graph, "l0b"), .multiplier = 255},
          {.name = name_in(graph, "l1w"), .multiplier = 64, .transpose = true},
          {.name = name_in(graph, "l1b"), .multiplier = 255 * 64}};
}

absl::StatusOr<Export> export_network(const Graph& graph, const Parameters& parameters,
                                      const std::vector<ExportedTensor>& layout) {
  if (layout.empty()) return invalid("there is no tensor to export");
  const std::vector<NodeInfo> nodes = nodes_of(graph);
  Export result;
  std::map<int, Array> quantized;
  std::vector<int> exported_nodes;
  for (const ExportedTensor& tensor : layout) {
    const std::string subject = "tensor " + quote(tensor.name);
    LZ_ASSIGN_OR_RETURN(const Array values, within(subject, values_to_export(graph, parameters, tensor.name)));
    LZ_ASSIGN_OR_RETURN(result.entries.emplace_back(), within(subject, quantize(tensor, values, result.bytes)));
    exported_nodes.push_back(node_named(nodes, tensor.name));
    quantized[exported_nodes.back()] = values;
  }

  // Pad to a multiple of 64 bytes with the letters that bullet uses.
  for (size_t i = 0; result.bytes.size() % 64 != 0; ++i) result.bytes += "bullet"[i % 6];

  std::vector<int> outputs;
  for (int index = 0; index < std::ssize(nodes); ++index) {
    if (std::ranges::count(graph.outputs(), nodes[index].tensor.name(), &TensorRef::name) > 0) outputs.push_back(index);
  }
  const std::vector<bool> is_exported = ancestors_of(nodes, exported_nodes);
  const std::vector<bool> is_used = ancestors_of(nodes, outputs);
  LZ_RETURN_IF_ERROR(check_whole_weights(nodes, is_used, is_exported));

  for (size_t index = 0; index < nodes.size(); ++index) {
    const TensorRef& tensor = nodes[index].tensor;
    if (tensor.trainable() && is_used[index] && !is_exported[index]) result.left_out.push_back(tensor.name());
  }
  if (std::ranges::all_of(exported_nodes, [&](int node) { return is_used[node]; })) {
    LZ_ASSIGN_OR_RETURN(result.quantized, as_engine_sees_it(graph, nodes, parameters, quantized));
  }
  return result;
}

}  // namespace lazuli::chess
