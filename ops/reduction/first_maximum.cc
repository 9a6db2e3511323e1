#include "lazuli/ops/reduction/first_maximum.h"

#include <cmath>

#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/elementwise/compare.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/shape/positions.h"

namespace lazuli {

TensorRef precedence(const TensorRef& x, const std::vector<int64_t>& axes) {
  const Shape whole = x.shape();
  Sizes sizes(whole.rank(), 1);
  for (const int64_t axis : axes) sizes[from_front(axis, whole)] = whole[from_front(axis, whole)];
  return -cast(positions(x.graph(), Shape(sizes)), is_float(x.dtype()) ? x.dtype() : DType::kF32);
}

TensorRef precedence_of_maximum(const TensorRef& x, const TensorRef& maximum, const TensorRef& precedence,
                                const std::vector<int64_t>& axes) {
  // A maximum that is NaN equals no element, so then the elements that are NaN are the candidates.
  const auto if_maximum = [](const Point& point) {
    const Scalar value = point[0];
    const Scalar largest = point[1];
    const Scalar order = point[2];
    return where(equal(value, largest), order, where(equal(value, value), -INFINITY, order));
  };
  const TensorRef candidates = add_detached("IfMaximum", {}, precedence.dtype(), {x, maximum, precedence}, if_maximum);
  return max(candidates, axes, /*keepdims=*/true);
}

FirstMaximum::FirstMaximum(const std::vector<int64_t>& axes)
    : DeviceOperation("FirstMaximum", Attributes{{"axes", Sizes(axes.begin(), axes.end())}}),
      maximum_(ReduceKind::kMax, axes, /*keepdims=*/true) {}

absl::StatusOr<TensorType> FirstMaximum::result_type(Operands inputs) const {
  return maximum_.result_type(inputs.first(1));
}

void FirstMaximum::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  maximum_.emit(recorder, inputs.first(1), output);
}

TensorRef first_maximum(const TensorRef& x, const TensorRef& precedence, const std::vector<int64_t>& axes) {
  const auto gradient = [axes](const Backward& backward) {
    if (backward.which != 0) return TensorRef();
    const TensorRef& order = backward.inputs[1];
    const TensorRef first = precedence_of_maximum(backward.input(), backward.output, order, axes);
    return where(equal(order, first), backward.gradient, 0);
  };
  return add_builtin(std::make_shared<FirstMaximum>(axes), {x, precedence}, gradient);
}

}  // namespace lazuli
