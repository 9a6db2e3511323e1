#include "lazuli/ops/reduction/first_maximum.h"

#include <cmath>

#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/elementwise/compare.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/shape/positions.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli {
namespace {

/// A maximum that is NaN equals no element, so then the elements that are NaN are the candidates.
Scalar precedence_if_maximum(Scalar value, Scalar largest, Scalar order) {
  return where(equal(value, largest), order, where(equal(value, value), -INFINITY, order));
}

/// Inputs: x, its maxima, the precedence, and the gradient of the maxima. Gives the gradient of x.
class FirstMaximumBackward final : public DeviceOperation {
 public:
  explicit FirstMaximumBackward(bool has_padding)
      : DeviceOperation("FirstMaximumBackward", Attributes{{"has_padding", has_padding}}), has_padding_(has_padding) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return inputs[0].type; }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    const Shape& domain = output.shape();
    const View x = dense_view(inputs[0]);
    const View maxima = broadcast_view(inputs[1], domain);
    const View order = broadcast_view(inputs[2], domain);
    const View gradient = broadcast_view(inputs[3], domain);

    // The kernel for pools goes by position alone. So it would let padding take a gradient.
    Recording& recording = Recording::of(recorder);
    Kernel pool = make_kernel(KernelKind::kMaxPoolBackward, domain, {x, maxima, gradient}, {dense_view(output)});
    if (!has_padding_ && !output.accumulate && recording.limits().takes(pool)) return recording.record(std::move(pool));

    const View first = broadcast_view(recorder.temporary(inputs[1].type), domain);
    recorder.reduce(Opcode::kMax, domain, {x, maxima, order}, first,
                    [](auto loads) { return precedence_if_maximum(loads[0], loads[1], loads[2]); });
    recorder.map(domain, {order, first, gradient}, dense_view(output),
                 [](auto loads) { return where(equal(loads[0], loads[1]), loads[2], 0); });
  }

 private:
  bool has_padding_;
};

TensorRef first_maximum_gradient(const Backward& backward, const std::vector<int64_t>& axes, bool has_padding) {
  if (backward.which != 0) return {};

  // The result is linear in the gradient of the maxima, and piecewise constant in the rest.
  const auto second_gradient = [axes](const Backward& second) {
    if (second.which != 3) return TensorRef();
    const TensorRef& order = second.inputs[2];
    const TensorRef first = precedence_of_maximum(second.inputs[0], second.inputs[1], order, axes);
    return sum_to(where(equal(order, first), second.gradient, 0), second.input().shape());
  };
  return add_builtin(std::make_shared<FirstMaximumBackward>(has_padding),
                     {backward.input(), backward.output, backward.inputs[1], backward.gradient}, second_gradient);
}

}  // namespace

TensorRef precedence(const TensorRef& x, const std::vector<int64_t>& axes) {
  const Shape whole = x.shape();
  Sizes sizes(whole.rank(), 1);
  for (const int64_t axis : axes) sizes[from_front(axis, whole)] = whole[from_front(axis, whole)];
  return -cast(positions(x.graph(), Shape(sizes)), is_float(x.dtype()) ? x.dtype() : DType::kF32);
}

TensorRef precedence_of_maximum(const TensorRef& x, const TensorRef& maximum, const TensorRef& precedence,
                                const std::vector<int64_t>& axes) {
  const auto if_maximum = [](const Point& point) { return precedence_if_maximum(point[0], point[1], point[2]); };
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

TensorRef first_maximum(const TensorRef& x, const TensorRef& precedence, const std::vector<int64_t>& axes,
                        bool has_padding) {
  const auto gradient = [=](const Backward& backward) { return first_maximum_gradient(backward, axes, has_padding); };
  return add_builtin(std::make_shared<FirstMaximum>(axes), {x, precedence}, gradient);
}

}  // namespace lazuli
