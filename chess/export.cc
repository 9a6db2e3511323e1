#include <algorithm>
#include <cmath>
#include <limits>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/chess/bullet_names.h"
#include "lazuli/chess/engine_files.h"
#include "lazuli/compiler/program.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/elementwise/unary.h"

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
    const int64_t position = tensor.transpose ? i % shape[0] * shape[1] + i / shape[0] : i;
    const double value = values.at(position);
    const std::optional<double> written = kAppend[type](value * tensor.multiplier, tensor.round, bytes);
    if (!written) {
      return error(absl::StatusCode::kOutOfRange, "element %d is %g, and %g times that overflows %s", position, value,
                   tensor.multiplier, ExportedTensor::kTypeNames[type]);
    }
    values.set(position, *written / tensor.multiplier);
    const double change = std::abs(*written / tensor.multiplier - value);
    entry.largest = std::max(entry.largest, std::abs(*written));
    entry.largest_error = std::max(entry.largest_error, change);
    entry.mean_error += change / static_cast<double>(count);
  }
  return entry;
}

/// The node behind any second names.
int node_named(const GraphData& graph, const std::string& name) {
  int node = graph.named.at(name);
  while (operation_as<Copy>(graph.nodes[node]) != nullptr) node = graph.nodes[node].inputs[0];
  return node;
}

absl::StatusOr<Graph> with_values(const Graph& graph, const Parameters& parameters,
                                  const std::map<int, Array>& values) {
  Graph copy = graph.clone();
  GraphData& data = GraphData::of(copy);
  for (int index = 0; index < data.size(); ++index) {
    Node& node = data.nodes[index];
    // An engine does not round its weights a second time.
    const auto* const unary = operation_as<Unary>(node);
    const bool rounds = unary != nullptr && unary->kind() == UnaryKind::kFakeQuantize;
    const auto found = values.find(rounds && !values.contains(index) ? node.inputs[0] : index);
    if (found == values.end() && node.kind != NodeKind::kParameter) continue;
    LZ_ASSIGN_OR_RETURN(const Array array, found == values.end() ? parameters.get(node.name) : found->second);
    const std::string name = node.name.empty() ? formatted("lazuli.exported.%d", index) : node.name;
    node = {.kind = NodeKind::kParameter,
            .type = node.type,
            .name = name,
            .initial_values = std::make_shared<Array>(array)};
    data.named[name] = index;
  }
  return copy;
}

/// A node that depends on no input is a weight that the engine needs, or a part of one. If it is made of both an
/// exported parameter and one that is left out, the engine would run another network than the graph.
absl::Status check_whole_weights(const GraphData& graph, const std::vector<bool>& is_used,
                                 const std::vector<bool>& is_exported) {
  struct Origin {
    bool has_input = false;
    int exported = kNoNode;
    int left_out = kNoNode;
  };
  std::vector<Origin> origins(graph.size());
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes[index];
    Origin& origin = origins[index];
    origin.has_input = node.kind == NodeKind::kInput;
    if (node.trainable) (is_exported[index] ? origin.exported : origin.left_out) = index;
    for (const int input : node.inputs) {
      origin.has_input |= origins[input].has_input;
      origin.exported = std::max(origin.exported, origins[input].exported);
      origin.left_out = std::max(origin.left_out, origins[input].left_out);
    }
    if (!is_used[index] || origin.has_input || origin.exported == kNoNode || origin.left_out == kNoNode) continue;
    return invalid("the parameter %s would be left out, but the network combines it with %s. Export their result%s",
                   quote(graph.nodes[origin.left_out].name), quote(graph.nodes[origin.exported].name),
                   node.name.empty() ? "" : ", " + quote(node.name));
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<ExportedTensor> standard_layout(const Graph& graph, bool round) {
  return {{.name = name_in(graph, "l0w"), .multiplier = 255, .round = round},
          {.name = name_in(graph, "l0b"), .multiplier = 255, .round = round},
          {.name = name_in(graph, "l1w"), .multiplier = 64, .round = round, .transpose = true},
          {.name = name_in(graph, "l1b"), .multiplier = 255 * 64, .round = round}};
}

absl::StatusOr<Export> export_network(const Graph& graph, const Parameters& parameters,
                                      const std::vector<ExportedTensor>& layout) {
  if (layout.empty()) return invalid("there is no tensor to export");
  const GraphData& data = GraphData::of(graph);
  Export result;
  std::map<int, Array> quantized;
  std::vector<int> nodes;
  for (const ExportedTensor& tensor : layout) {
    const std::string subject = "tensor " + quote(tensor.name);
    LZ_ASSIGN_OR_RETURN(const Array values, within(subject, values_to_export(graph, parameters, tensor.name)));
    LZ_ASSIGN_OR_RETURN(result.entries.emplace_back(), within(subject, quantize(tensor, values, result.bytes)));
    quantized[nodes.emplace_back(node_named(data, tensor.name))] = values;
  }
  for (size_t i = 0; result.bytes.size() % 64 != 0; ++i) result.bytes += "bullet"[i % 6];

  const std::vector<bool> exported = data.ancestors(nodes);
  const std::vector<bool> used = data.ancestors(data.outputs);
  LZ_RETURN_IF_ERROR(check_whole_weights(data, used, exported));
  for (int index = 0; index < data.size(); ++index) {
    if (data.nodes[index].trainable && used[index] && !exported[index])
      result.left_out.push_back(data.nodes[index].name);
  }
  if (std::ranges::all_of(nodes, [&](int node) { return used[node]; })) {
    LZ_ASSIGN_OR_RETURN(result.quantized, with_values(graph, parameters, quantized));
  }
  return result;
}

}  // namespace lazuli::chess
