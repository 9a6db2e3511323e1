#include "lazuli/ops/shape/broadcast.h"

#include <vector>

#include "lazuli/device/kernel/recorder.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli {
namespace {

class Broadcast final : public DeviceOperation {
 public:
  explicit Broadcast(const Shape& shape)
      : DeviceOperation("Broadcast", Attributes{{"", shape.sizes()}}), shape_(shape) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return TensorType{inputs[0].type.dtype, shape_};
  }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    recorder.copy(shape_, broadcast_view(inputs[0], shape_), dense_view(output));
  }

 private:
  Shape shape_;
};

class SumTo final : public DeviceOperation {
 public:
  explicit SumTo(const Shape& shape) : DeviceOperation("SumTo", Attributes{{"", shape.sizes()}}), shape_(shape) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return TensorType{inputs[0].type.dtype, shape_};
  }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    const Shape& whole = inputs[0].shape();
    recorder.reduce(Opcode::kAdd, whole, dense_view(inputs[0]), broadcast_view(output, whole));
  }

 private:
  Shape shape_;
};

}  // namespace

TensorRef broadcast_to(const TensorRef& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return add_builtin(std::make_shared<Broadcast>(shape), {x},
                     [](const Backward& backward) { return sum_to(backward.gradient, backward.input().shape()); });
}

TensorRef sum_to(const TensorRef& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return add_builtin(std::make_shared<SumTo>(shape), {x}, [](const Backward& backward) {
    return broadcast_to(backward.gradient, backward.input().shape());
  });
}

}  // namespace lazuli
