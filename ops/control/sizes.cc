#include "lazuli/ops/control/sizes.h"

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/control/size_from.h"
#include "lazuli/ops/shape/zeros.h"

namespace lazuli {
namespace {

/// Inputs: the count.
class Measure final : public DeviceOperation {
 public:
  explicit Measure(std::string_view name) : DeviceOperation("Measure", Attributes{{"", std::string(name)}}) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    const TensorType& count = inputs[0].type;
    if (!is_float(count.dtype) && count.shape.count() == 1) return TensorType{widened(count.dtype), {}};
    return invalid("the count must be one integer, not %s", count.to_string());
  }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    recorder.copy({}, strided_view(inputs[0], {}), dense_view(output));
  }
};

bool has_dim(const GraphData& graph, std::string_view name) {
  return std::ranges::count(graph.dims, name, &Dim::name) > 0;
}

absl::Status check_measurement(const GraphData& graph, const TensorRef& count, std::string_view name) {
  if (name.empty() || name == "batch" || has_dim(graph, name))
    return invalid("the dimension %s exists already", quote(name));
  if (std::ssize(graph.measurements) >= kMaxMeasurements)
    return invalid("at most %d sizes of a graph can depend on the data", kMaxMeasurements);
  if (count.valid() && !GraphData::node_behind(count).loops.empty())
    return invalid("a size cannot depend on a step of a loop");
  return absl::OkStatus();
}

}  // namespace

TensorRef measure(const Arg& count, std::string_view name) {
  const Graph graph = count.tensor().graph();
  const absl::Status status = check_measurement(GraphData::of(graph), count.tensor(), name);
  if (!status.ok()) return GraphData::of(graph).fail("measure", status, count.caller());
  return add_node({.name = "measure",
                   .attributes = {{"dim", std::string(name)}},
                   .primitive = std::make_shared<Measure>(name),
                   .measures = Dim(name)},
                  {count});
}

Dim size_from(const Arg& count, std::string_view name) {
  Graph graph = count.tensor().graph();
  const GraphData& data = GraphData::of(graph);
  std::string chosen(name);
  for (size_t number = data.measurements.size() + 1; name.empty() && (chosen.empty() || has_dim(data, chosen));
       ++number)
    chosen = formatted("count%d", number);

  // In a branch that a run does not take, the count must not be computed.
  Arg counted = count;
  if (data.branch_condition != 1) {
    const TensorRef none = zeros(graph, count.tensor().shape(), count.tensor().dtype());
    counted = {choose(data.branch_condition, count, none), count.caller()};
  }
  return measure(counted, chosen).valid() ? Dim(chosen) : 0;
}

absl::StatusOr<TensorType> Choice::result_type(Operands inputs) const {
  const auto& [dtype, then] = inputs[0].type;
  const Shape& otherwise = inputs[1].shape();
  if (dtype != inputs[1].type.dtype || then.rank() != otherwise.rank()) {
    return invalid("the branches give %s and %s, which differ in their type or rank", inputs[0].type.to_string(),
                   inputs[1].type.to_string());
  }
  Shape shape = then;
  for (int axis = 0; axis < shape.rank(); ++axis)
    shape =
        with_size(shape, axis, otherwise.dim(axis) + is_positive(condition_) * (then.dim(axis) - otherwise.dim(axis)));
  return TensorType{dtype, shape};
}

TensorRef choose(Dim condition, const Arg& then, const Arg& otherwise) {
  return add_composite("choose", {{"condition", attribute_of(condition)}}, std::make_shared<Choice>(condition),
                       {then, otherwise});
}

}  // namespace lazuli
