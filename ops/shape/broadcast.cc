#include "lazuli/ops/shape/broadcast.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli {
namespace {

bool may_be_equal(Dim a, Dim b) { return !is_less(a, b) && !is_less(b, a); }

/// Whether an axis is the batch in one shape and not in the other, so that only its size can show that they agree.
bool compares_batch(const Shape& x, const Shape& shape) {
  return x.batched() && (!shape.batched() || x.rank() != shape.rank());
}

class EnsureShape final : public Copy {
 public:
  explicit EnsureShape(Shape shape) : Copy("EnsureShape"), shape_(std::move(shape)) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    const Shape& x = inputs[0].shape();
    if (std::ranges::equal(x.sizes(), shape_.sizes(), may_be_equal)) return TensorType{inputs[0].type.dtype, shape_};
    return invalid("%s is not %s", x.to_string(), shape_.to_string());
  }

 private:
  Shape shape_;
};

}  // namespace

absl::StatusOr<TensorType> Broadcast::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(check_graph_shape(shape_));
  const Shape& x = inputs[0].shape();
  bool fits = x.rank() <= shape_.rank();
  for (int axis = -x.rank(); fits && axis < 0; ++axis)
    fits = may_be_equal(x[axis], 1) || may_be_equal(x[axis], shape_[axis]);
  if (fits) return TensorType{inputs[0].type.dtype, shape_};
  return invalid("cannot broadcast %s to %s", x.to_string(), shape_.to_string());
}

void Broadcast::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  recorder.copy(shape_, broadcast_view(inputs[0], shape_), dense_view(output));
}

absl::StatusOr<TensorType> SumTo::result_type(Operands inputs) const {
  return TensorType{inputs[0].type.dtype, shape_};
}

void SumTo::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  const Shape& whole = inputs[0].shape();
  recorder.reduce(Opcode::kAdd, whole, dense_view(inputs[0]), broadcast_view(output, whole));
}

TensorRef broadcast_to(const Arg& x, const Shape& shape) {
  const Shape own = x.tensor().shape();
  if (x.tensor().valid() && own == shape) return x.tensor();
  const bool faces_batch = shape.batched() && !own.batched() && own.rank() == shape.rank() && own[0] != 1;
  return add_node(
      {.name = "broadcast_to",
       .attributes = {{"shape", shape.sizes()}},
       .primitive = std::make_shared<Broadcast>(shape),
       .gradient = [](const Backward& backward) { return sum_to(backward.gradient, backward.input().shape()); },
       .crosses_samples = compares_batch(own, shape) || faces_batch},
      {x});
}

TensorRef ensure_shape(const Arg& x, const Shape& shape) {
  const Shape own = x.tensor().shape();
  if (x.tensor().valid() && own == shape) return x.tensor();
  return add_node({.name = "ensure_shape",
                   .attributes = {{"shape", shape.sizes()}},
                   .primitive = std::make_shared<EnsureShape>(shape),
                   .gradient = pass_gradient,
                   .crosses_samples = own.batched() != shape.batched()},
                  {x});
}

TensorRef sum_to(const TensorRef& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return add_builtin(std::make_shared<SumTo>(shape), {x}, [](const Backward& backward) {
    return broadcast_to(backward.gradient, backward.input().shape());
  });
}

}  // namespace lazuli
