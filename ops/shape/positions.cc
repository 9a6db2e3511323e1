#include "lazuli/ops/shape/positions.h"

#include "lazuli/device/kernel/recorder.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/shape/arange.h"

namespace lazuli {
namespace {

class Positions final : public DeviceOperation {
 public:
  explicit Positions(const Shape& shape)
      : DeviceOperation("Positions", Attributes{{"", shape.sizes()}}), shape_(shape) {}

  absl::StatusOr<TensorType> result_type(Operands /*inputs*/) const override { return TensorType{DType::kI32, shape_}; }

  void emit(Recorder& recorder, Operands /*inputs*/, const Operand& output) const override {
    // A view without a tensor reads its own offset, which with dense strides is the row-major position.
    recorder.copy(shape_, {.strides = dense_view(output).strides}, dense_view(output));
  }

 private:
  Shape shape_;
};

}  // namespace

TensorRef arange(const Graph& graph, Dim count, Caller caller) {
  if (is_less(INT32_MAX, count))
    return GraphData::of(graph).fail("arange", invalid("an i32 cannot count to %s", count.to_string()), caller);
  return add_source(graph, {"arange", {{"count", attribute_of(count)}}, std::make_shared<Positions>(Shape{count})},
                    {DType::kI32, {count}}, caller);
}

TensorRef positions(const Graph& graph, const Shape& shape) {
  const auto operation = std::make_shared<Operation>(Operation{.primitive = std::make_shared<Positions>(shape)});
  return GraphData::of(graph).append({.type = {DType::kI32, shape}, .operation = operation});
}

}  // namespace lazuli
