#include "lazuli/ops/shape/positions.h"

#include "lazuli/device/kernel/recorder.h"
#include "lazuli/graph/graph_data.h"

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

TensorRef positions(const Graph& graph, const Shape& shape) {
  const auto operation = std::make_shared<Operation>(Operation{.primitive = std::make_shared<Positions>(shape)});
  return GraphData::of(graph).append({.type = {DType::kI32, shape}, .operation = operation});
}

}  // namespace lazuli
