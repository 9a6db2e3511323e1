#include "lazuli/ops/shape/broadcast.h"

#include <vector>

#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/builtin.h"
#include "lazuli/ops/reduction/reduce.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {
namespace {

class Broadcast final : public DeviceOperation {
 public:
  explicit Broadcast(const Shape& shape) : DeviceOperation("Broadcast", shape.to_string()), shape_(shape) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return TensorType{inputs[0].type.dtype, shape_};
  }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    recorder.copy(shape_, broadcast_view(inputs[0], shape_), dense_view(output));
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
  const Shape whole = x.shape();
  const int missing = whole.rank() - shape.rank();
  std::vector<int64_t> axes;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (axis < missing || shape[axis - missing] != whole[axis]) axes.push_back(axis);
  }
  if (axes.empty()) return x;
  const TensorRef summed = sum(x, axes);
  return summed.shape() == shape ? summed : reshape(summed, shape);
}

}  // namespace lazuli
