#include "lazuli/ops/loss/losses.h"

#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/abs_power.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/formula_gradient.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli {
namespace {

/// Returns p, but 1 where both p and the target are 0. That makes the loss and both gradients 0 there, instead of NaN.
Scalar guarded(Scalar p, Scalar target) { return where(both(equal(p, 0), equal(target, 0)), 1, p); }

/// Inputs: the logit x, and the target t. It computes the loss in the form that cannot overflow:
///
///   max(x, 0) - t * x + log(1 + exp(-|x|))
class LogisticLoss final : public FormulaOperation {
 public:
  LogisticLoss() : FormulaOperation("LogisticLoss", Attributes(), 2) {}
  Scalar formula(const Point& point) const override {
    const Scalar x = point[0];
    const Scalar target = point[1];

    // max(x, 0) - t * x is slope * x. Where the slope is 0 the term is 0, even if the logit is infinite.
    const Scalar slope = where(x > 0, 1 - target, -target);
    return where(equal(slope, 0), 0, slope * x) + log1p(exp(-abs(x)));
  }
};

}  // namespace

AbsPowerError::AbsPowerError(double power)
    : FormulaOperation("AbsPowerError", Attributes{{"power", power}}, 2), power_(power) {}

absl::StatusOr<TensorType> AbsPowerError::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(check_power(power_));
  return FormulaOperation::result_type(inputs);
}

Scalar AbsPowerError::formula(const Point& point) const { return abs_power(point[0] - point[1], power_); }

AbsPowerErrorBackward::AbsPowerErrorBackward(double power)
    : FormulaOperation("AbsPowerErrorBackward", Attributes{{"power", power}}, 3), power_(power) {}

absl::StatusOr<TensorType> AbsPowerErrorBackward::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(check_power(power_));
  return FormulaOperation::result_type(inputs);
}

Scalar AbsPowerErrorBackward::formula(const Point& point) const {
  return abs_power_backward(point[0] - point[1], power_, point[2]);
}

Scalar CrossEntropy::formula(const Point& point) const { return -point[1] * log(guarded(point[0], point[1])); }

CrossEntropyBackward::CrossEntropyBackward(int which)
    : FormulaOperation("CrossEntropyBackward", Attributes{{"input", which}}, 3), which_(which) {}

Scalar CrossEntropyBackward::formula(const Point& point) const {
  const Scalar p = guarded(point[0], point[1]);
  return which_ == 0 ? -point[2] * point[1] / p : -point[2] * log(p);
}

TensorRef abs_power_error(const Arg& a, const Arg& b, double power) {
  const auto gradient = [power](const Backward& backward) {
    const TensorRef pointwise =
        add_builtin_formula(std::make_shared<AbsPowerErrorBackward>(power),
                            {backward.input(), backward.inputs[1 - backward.which], backward.gradient});
    return sum_to(pointwise, backward.input().shape());
  };
  return add_node({"abs_power_error", {{"power", power}}, std::make_shared<AbsPowerError>(power), gradient}, {a, b});
}

TensorRef cross_entropy(const Arg& p, const Arg& target) {
  const auto gradient = [](const Backward& backward) {
    const TensorRef pointwise = add_builtin_formula(std::make_shared<CrossEntropyBackward>(backward.which),
                                                    {backward.inputs[0], backward.inputs[1], backward.gradient});
    return sum_to(pointwise, backward.input().shape());
  };
  return add_node({"cross_entropy", {}, std::make_shared<CrossEntropy>(), gradient}, {p, target});
}

TensorRef binary_cross_entropy_with_logits(const Arg& logits, const Arg& target) {
  const auto gradient = [](const Backward& backward) {
    const TensorRef& x = backward.inputs[0];
    const TensorRef slope = backward.which == 0 ? sigmoid(x) - backward.inputs[1] : -x;
    return sum_to(backward.gradient * slope, backward.input().shape());
  };
  return add_node({"binary_cross_entropy_with_logits", {}, std::make_shared<LogisticLoss>(), gradient},
                  {logits, target});
}

}  // namespace lazuli
