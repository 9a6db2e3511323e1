#include <onnx/onnx_pb.h>

#include <algorithm>

#include "lazuli/io/onnx/control/loops.h"
#include "lazuli/io/onnx/model/torch_record.h"
#include "lazuli/ops/control/conditions.h"

namespace lazuli::onnx_import {
namespace {

/// The nodes of a loop's body, with those of its branches.
class BodyNodes {
 public:
  explicit BodyNodes(const onnx::GraphProto& body) { add(body); }

  /// The node of this operator that gives the tensor, or null.
  const onnx::NodeProto* producer(const std::string& tensor, std::string_view op, int least_inputs) const {
    const auto found = producers_.find(tensor);
    if (found == producers_.end()) return nullptr;
    return found->second->op_type() == op && found->second->input_size() >= least_inputs ? found->second : nullptr;
  }
  bool computes(const std::string& tensor) const { return producers_.contains(tensor); }
  bool has(std::string_view op) const { return std::ranges::count(nodes_, op, &onnx::NodeProto::op_type) > 0; }
  const std::vector<const onnx::NodeProto*>& all() const { return nodes_; }

 private:
  void add(const onnx::GraphProto& graph) {
    for (const onnx::NodeProto& node : graph.node()) {
      nodes_.push_back(&node);
      for (const std::string& output : node.output()) producers_[output] = &node;
      for (const onnx::AttributeProto& attribute : node.attribute()) add(attribute.g());
    }
  }

  std::vector<const onnx::NodeProto*> nodes_;
  std::map<std::string, const onnx::NodeProto*> producers_;
};

/// Reduces the rows [n, width] between each two neighbours of `offsets`. An empty bag gives zeros.
Value reduced_bags(const Value& rows, const Value& offsets, std::string_view reduction) {
  const Graph& graph = rows.graph();
  const Dim count = rows.size(0);
  const Dim bags = offsets.size(0) - 1;
  const Value edges = clamped(cast_to(offsets, Type::kInt64), 0, Number::of_size(count));
  const Value sizes = along_axis(sliced(edges, 0, 1, bags) - sliced(edges, 0, 0, bags), 0, 2);

  // A row lies in the last bag that starts at or before it.
  const TensorRef ones = expanded(scalar_value(graph, Type::kInt32, 1), edges.shape()).tensor();
  const TensorRef starts =
      index_scatter(zeros(graph, {count + 1}, DType::kI32), edges.tensor(), ones, 0, ScatterReduction::kAdd);
  const TensorRef started = slice(cumsum(starts, 0), 0, 0, count);
  const TensorRef is_out_of_order = max(binary(Opcode::kLess, sizes, 0).tensor(), {0, 1}) > 0;
  const TensorRef bag_of_row = unless(is_out_of_order, "the offsets of an embedding bag must not fall",
                                      where(started > Graph(graph).constant(bags, DType::kI32), 0, started) - 1);

  const bool is_maximum = reduction == "ReduceMax";
  const TensorRef empty = zeros(graph, {bags, rows.size(1)}, rows.tensor().dtype()) + (is_maximum ? -INFINITY : 0);
  const Value reduced =
      index_scatter(empty, bag_of_row, rows.tensor(), 0, is_maximum ? ScatterReduction::kMax : ScatterReduction::kAdd);
  if (is_maximum) return selected(cast_to(sizes, Type::kBool), reduced, scalar_value(graph, rows.type(), 0));
  return reduction == "ReduceMean" ? reduced / cast_to(binary(Opcode::kMax, sizes, 1), rows.type()) : reduced;
}

/// The newer exporter records the call. Its loop counts the bags, slices their rows out of those of all indices, and
/// appends each result to a sequence.
std::optional<std::vector<Value>> from_newer_exporter(In in, const Subgraph& body) {
  const BodyNodes nodes(*body.proto);
  if (!is_call_of(*in.node, "aten.embedding_bag") && !is_call_of(*in.node, "aten._embedding_bag")) return std::nullopt;
  if (in.inputs.size() != 4 || nodes.has("Loop")) return std::nullopt;

  for (const onnx::NodeProto* slice : nodes.all()) {
    if (slice->op_type() != "Slice" || slice->input_size() != 3 || nodes.computes(slice->input(0))) continue;
    const onnx::NodeProto* const start = nodes.producer(slice->input(1), "Slice", 3);
    const onnx::NodeProto* const test = nodes.producer(body.proto->output(0).name(), "Less", 2);
    if (start == nullptr || test == nullptr || nodes.computes(start->input(0)) || nodes.computes(test->input(1)))
      continue;
    const Value rows = unmerged(body.find(slice->input(0)));
    if (!rows.is_float() || rows.rank() != 2) continue;

    const Value bags = body.find(test->input(1));
    const Value offsets = sliced(unmerged(body.find(start->input(0))), 0, 0, single_number(bags).whole() + 1);
    const char* const reduction =
        nodes.has("ReduceMean") ? "ReduceMean" : (nodes.has("ReduceMax") ? "ReduceMax" : "ReduceSum");
    if (!nodes.has(reduction)) return std::nullopt;
    const Value reduced = reduced_bags(rows, offsets, reduction);
    const Value results = sequence_value(in.graph, {.stack = reshaped(reduced, with_axis(reduced.shape(), 1, 1))});
    // The exporter's releases differ in which of the two states comes first.
    return in.inputs[2] && in.inputs[2]->sequence ? std::vector{results, bags} : std::vector{bags, results};
  }
  return std::nullopt;
}

/// The older exporter's step is reduce(table[indices[starts[i] : ends[i]]] * weights[starts[i] : ends[i], None]), with
/// or without the weights.
std::optional<std::vector<Value>> from_older_exporter(In in, const Subgraph& body) {
  const BodyNodes nodes(*body.proto);
  if (in.inputs.size() != 2 || body.proto->output_size() != 2 || body.proto->input_size() != 2) return std::nullopt;
  const auto is_reduction = [&](const onnx::NodeProto* node) {
    return std::ranges::count(std::array{"ReduceSum", "ReduceMean", "ReduceMax"}, node->op_type()) > 0 &&
           node->input_size() > 0 && node->output_size() == 1 && node->output(0) == body.proto->output(1).name();
  };
  const auto reduction = std::ranges::find_if(nodes.all(), is_reduction);
  if (reduction == nodes.all().end()) return std::nullopt;

  const onnx::NodeProto* const product = nodes.producer((*reduction)->input(0), "Mul", 2);
  const onnx::NodeProto* const lookup =
      nodes.producer(product != nullptr ? product->input(0) : (*reduction)->input(0), "Gather", 2);
  const onnx::NodeProto* const slice = lookup != nullptr ? nodes.producer(lookup->input(1), "Slice", 3) : nullptr;
  if (slice == nullptr) return std::nullopt;
  const auto list_behind = [&](const std::string& bound) -> std::string {
    const onnx::NodeProto* const element = nodes.producer(bound, "Unsqueeze", 1);
    const onnx::NodeProto* const pick = element != nullptr ? nodes.producer(element->input(0), "Gather", 2) : nullptr;
    return pick != nullptr && pick->input(1) == body.proto->input(0).name() && !nodes.computes(pick->input(0))
               ? pick->input(0)
               : "";
  };
  const std::string starts_name = list_behind(slice->input(1));
  const std::string ends_name = list_behind(slice->input(2));
  if (starts_name.empty() || ends_name.empty() || nodes.computes(lookup->input(0)) || nodes.computes(slice->input(0)))
    return std::nullopt;

  Value rows = gathered(body.find(lookup->input(0)), unmerged(body.find(slice->input(0))), 0);
  if (product != nullptr) {
    const onnx::NodeProto* const column = nodes.producer(product->input(1), "Unsqueeze", 1);
    const onnx::NodeProto* const own = column != nullptr ? nodes.producer(column->input(0), "Slice", 3) : nullptr;
    if (own == nullptr || own->input(1) != slice->input(1) || own->input(2) != slice->input(2) ||
        nodes.computes(own->input(0)))
      return std::nullopt;
    rows = rows * along_axis(unmerged(body.find(own->input(0))), 0, 2);
  }
  if (rows.rank() != 2 || !rows.is_float()) return std::nullopt;

  // The exporter takes the ends from the starts, so the bags lie side by side.
  const Dim bags = in.size(0);
  const Value starts = sliced(unmerged(body.find(starts_name)), 0, 0, bags);
  const Value ends = sliced(unmerged(body.find(ends_name)), 0, 0, bags);
  const Value offsets = with_equal_size(concatenated({{sliced(starts, 0, 0, min(bags, 1)), ends}}, 0), 0, bags + 1);
  const TensorRef has_gap =
      max(logical_not(binary(Opcode::kEqual, sliced(offsets, 0, 0, bags), starts)).tensor(), {0}) > 0;
  const Value reduced = reduced_bags(rows, offsets, (*reduction)->op_type());
  return std::vector<Value>{unless(has_gap, "the bags of an embedding must lie side by side", reduced.tensor())};
}

}  // namespace

std::optional<std::vector<Value>> loop_as_embedding_bag(In in) {
  const auto body = in.get<Subgraph>("body");
  if (body.proto->output_size() == 0) return std::nullopt;
  std::optional<std::vector<Value>> outputs = from_newer_exporter(in, body);
  if (!outputs && module_of(*in.node)) outputs = from_older_exporter(in, body);
  // These have been read through the body.
  for (size_t input = 0; outputs && input < in.inputs.size(); ++input) in.has(input);
  return outputs;
}

}  // namespace lazuli::onnx_import
