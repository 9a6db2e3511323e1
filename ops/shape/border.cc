#include "lazuli/ops/shape/border.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <numeric>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/builtin.h"
#include "lazuli/ops/shape/concat.h"

namespace lazuli {
namespace {

class Pad final : public DeviceOperation {
 public:
  Pad(const Border& border, double value)
      : DeviceOperation("Pad", formatted("before=[%s], after=[%s], value=%s", absl::StrJoin(border.before, ", "),
                                         absl::StrJoin(border.after, ", "), exact_text(value))),
        border_(border),
        value_(value) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return TensorType{inputs[0].type.dtype, border_.around(inputs[0].shape())};
  }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    const Operand padded = output.accumulate ? recorder.temporary(output.type) : output;
    const Sizes strides = dense_strides(padded.shape());
    const int64_t corner = std::inner_product(strides.begin(), strides.end(), border_.before.begin(), int64_t{0});
    recorder.map(padded.shape(), {}, dense_view(padded), [&](auto) { return Scalar(value_); });
    recorder.copy(inputs[0].shape(), dense_view(inputs[0]), dense_view(padded, corner));
    if (output.accumulate) recorder.copy(output.shape(), dense_view(padded), dense_view(output));
  }

 private:
  Border border_;
  double value_;
};

}  // namespace

Shape Border::around(Shape shape) const {
  for (int axis = 0; axis < shape.rank(); ++axis)
    shape = with_size(shape, axis, shape[axis] + before[axis] + after[axis]);
  return shape;
}

bool Border::empty() const { return before == after && std::ranges::count(before, 0) == std::ssize(before); }

TensorRef with_border(const TensorRef& x, const Border& border, double value) {
  if (border.empty() || !x.valid()) return x;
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

Operand with_border(Recorder& recorder, const Operand& x, const Border& border, double value) {
  if (border.empty()) return x;
  Operand padded = recorder.temporary({x.type.dtype, border.around(x.shape())});
  Pad(border, value).emit(recorder, {x}, padded);
  return padded;
}

}  // namespace lazuli
