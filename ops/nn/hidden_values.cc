#include "lazuli/ops/nn/hidden_values.h"

#include <cmath>

#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/elementwise/compare.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/linear/matmul.h"
#include "lazuli/ops/linear/matmul_gradient.h"
#include "lazuli/ops/reduction/first_maximum.h"
#include "lazuli/ops/shape/positions.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {
namespace {

TensorRef pass_to_first_input(const Backward& backward) {
  return backward.which == 0 ? backward.gradient : TensorRef();
}

/// For each column of `v`, finds the first key whose value is `infinity` or NaN. The result [..., 1, width] is minus
/// that key's index, so that a maximum can find it, or -inf if there is none.
TensorRef first_key_with(double infinity, const TensorRef& v) {
  const auto if_found = [infinity](const Point& point) {
    const Scalar value = point[0];
    const Scalar minus_key = point[1];
    const Scalar is_other = infinity > 0 ? value < infinity : value > infinity;  // This is false for NaN too.
    return where(is_other, -INFINITY, minus_key);
  };
  const TensorRef found = add_detached("IfInfinite", {{"", infinity}}, v.dtype(), {v, precedence(v, {-2})}, if_found);
  return max(found, {-2}, /*keepdims=*/true);
}

/// A matmul of the first two inputs. Inputs: weights, the finite values, and all values, which only the gradient reads.
class WeighValues final : public DeviceOperation {
 public:
  WeighValues() : DeviceOperation("WeighValues", Attributes()) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return matmul_.result_type(inputs.first(2));
  }
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    matmul_.emit(recorder, inputs.first(2), output);
  }

 private:
  Matmul matmul_;
};

}  // namespace

TensorRef finite_values(const TensorRef& v) {
  const auto formula = [](const Point& point) { return where(abs(point[0]) < INFINITY, point[0], 0); };
  return add_builtin(make_formula("FiniteValues", {}, 1, v.dtype(), formula), {v}, pass_to_first_input);
}

TensorRef weigh_finite_values(const TensorRef& weights, const TensorRef& finite_v, const TensorRef& v) {
  const auto gradient = [](const Backward& backward) {
    if (backward.which == 2) return TensorRef();
    return matmul_backward(backward.which, {backward.inputs[0], backward.inputs[2], backward.gradient});
  };
  return add_builtin(std::make_shared<WeighValues>(), {weights, finite_v, v}, gradient);
}

TensorRef last_key_not_finite(const TensorRef& v, const TensorRef& mask) {
  // Multiplying by 0 gives NaN for what is not finite, and 0 otherwise. So the probe [..., 1, keys] is 0 for a key
  // whose whole row of `v` is finite, and NaN for the others.
  const Shape shape = v.shape();
  const Shape one_row_of_keys = with_axis(without_axis(shape, shape.rank() - 1), shape.rank() - 2, 1);
  const TensorRef probe = reshape(sum(stop_gradient(v) * 0, {-1}), one_row_of_keys);

  // Take the largest index among the keys that are neither finite nor masked.
  const TensorRef key_numbers = cast(positions(v.graph(), {shape[-2]}), v.dtype());
  const TensorRef keys = where(equal(probe, 0), -INFINITY, key_numbers);
  return max(where(equal(mask, -INFINITY), -INFINITY, keys), {-1}, /*keepdims=*/true);
}

TensorRef with_other_values(const TensorRef& weighed, const TensorRef& v, const TensorRef& last_keys) {
  if (!weighed.valid()) return weighed;

  // All three hold negated indices of keys, so `last <= first` below means that the query's keys include `first`.
  const TensorRef minus_last_key = -cast(last_keys, v.dtype());
  const TensorRef first_positive = first_key_with(INFINITY, v);
  const TensorRef first_negative = first_key_with(-INFINITY, v);

  // A NaN counts as both infinities, whose sum is NaN again.
  const auto formula = [](const Point& point) {
    const Scalar last = point[1];
    return point[0] + where(last <= point[2], INFINITY, 0) + where(last <= point[3], -INFINITY, 0);
  };
  return add_builtin(make_formula("WithOtherValues", {}, 4, v.dtype(), formula),
                     {weighed, minus_last_key, first_positive, first_negative}, pass_to_first_input);
}

}  // namespace lazuli
