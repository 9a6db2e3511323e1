#include "lazuli/ops/shape/border.h"

#include <algorithm>
#include <numeric>

#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/shape/concat.h"

namespace lazuli {

Pad::Pad(const Border& border, Exact value)
    : DeviceOperation(
          "Pad", Attributes{{"before", border.before}, {"after", border.after}, {"value", attribute_of_number(value)}}),
      border_(border),
      value_(value) {}

absl::StatusOr<TensorType> Pad::result_type(Operands inputs) const {
  return TensorType{inputs[0].type.dtype, border_.around(inputs[0].shape())};
}

void Pad::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  // This fills the whole output with the value, and then copies x over the interior. As the interior is written twice,
  // an output that accumulates needs a temporary.
  const Operand padded = output.accumulate ? recorder.temporary(output.type) : output;
  const Sizes strides = dense_strides(padded.shape());
  const int64_t interior_offset =
      std::inner_product(strides.begin(), strides.end(), border_.before.begin(), int64_t{0});

  recorder.map(padded.shape(), {}, dense_view(padded), [&](auto) { return Scalar(value_); });
  recorder.copy(inputs[0].shape(), dense_view(inputs[0]), dense_view(padded, interior_offset));
  if (output.accumulate) recorder.copy(output.shape(), dense_view(padded), dense_view(output));
}

Shape Border::around(Shape shape) const {
  for (int axis = 0; axis < shape.rank(); ++axis)
    shape = with_size(shape, axis, shape[axis] + before[axis] + after[axis]);
  return shape;
}

bool Border::empty() const { return before == after && std::ranges::count(before, 0) == std::ssize(before); }

TensorRef with_border(const TensorRef& x, const Border& border, Exact value) {
  if (border.empty() || !x.valid()) return x;

  // The gradient of x is the interior of the output's gradient.
  return add_builtin(std::make_shared<Pad>(border, value), {x}, [border](const Backward& backward) {
    const Shape inner = backward.input().shape();
    TensorRef gradient = backward.gradient;
    for (int axis = 0; axis < inner.rank(); ++axis) {
      const int64_t start = border.before[axis];
      if (gradient.shape()[axis] != inner[axis]) gradient = slice(gradient, axis, start, start + inner[axis]);
    }
    return gradient;
  });
}

}  // namespace lazuli
