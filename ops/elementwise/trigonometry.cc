// Each is a formula of the opcodes that all back ends have, and is right to a few units in the last place.
#include "lazuli/ops/elementwise/trigonometry.h"

#include <numbers>

#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/compare.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli {
namespace {

using std::numbers::pi;

/// From here on, x² + 1 is x², in f64 too.
constexpr double kHugeArgument = 0x1p28;

/// Also for -0.
Scalar has_sign_bit(Scalar x) { return either(x < 0, 1 / x < 0); }

/// For x from 0 to 1. Halving the angle twice brings x below 0.2, where Taylor's series converges quickly.
Scalar small_atan(Scalar x) {
  for (int halving = 0; halving < 2; ++halving) x = x / (1 + sqrt(1 + x * x));
  const int terms = x.dtype() == DType::kF64 ? 12 : 5;
  Scalar sum = 1.0 / (2 * terms - 1);
  for (int term = terms - 2; term >= 0; --term) sum = 1.0 / (2 * term + 1) - x * x * sum;
  return 4 * x * sum;
}

/// The angle of (x, y), for y from 0.
Scalar upper_angle(Scalar y, Scalar x) {
  const Scalar larger = max(y, abs(x));
  const Scalar smaller = min(y, abs(x));
  // Two zeros and two infinities have a ratio too.
  const Scalar to_nearest_axis = small_atan(where(equal(larger, smaller), sign(larger), smaller / larger));
  const Scalar to_x_axis = where(y > abs(x), pi / 2 - to_nearest_axis, to_nearest_axis);
  return where(has_sign_bit(x), pi - to_x_axis, to_x_axis);
}

Scalar with_sign_of(Scalar sign_of, Scalar magnitude) { return where(has_sign_bit(sign_of), -magnitude, magnitude); }

Scalar angle(Scalar y, Scalar x) { return with_sign_of(y, upper_angle(abs(y), x)); }

Scalar cosine_of_asin(Scalar x) { return sqrt((1 - x) * (1 + x)); }

/// eˣ itself overflows a little before this does.
Scalar hyperbolic_cosine(Scalar x) {
  const Scalar root = exp(abs(x) * 0.5);
  return 0.5 * root * root + 0.5 / root / root;
}

Scalar log_of_one_plus(Scalar x) { return where(x > kHugeArgument * kHugeArgument, log(x), log1p(x)); }

/// Inputs: x, or for atan2 y and x.
class Trigonometric final : public FormulaOperation {
 public:
  using Body = Scalar (*)(const Point& point);

  Trigonometric(const char* name, int arity, Body body)
      : FormulaOperation("Trigonometric", Attributes{{"", name}}, arity), body_(body) {}
  Scalar formula(const Point& point) const override { return body_(point); }

 private:
  Body body_;
};

TensorRef add_function(const char* name, const Arg& x, Trigonometric::Body body,
                       TensorRef (*derivative)(const TensorRef& x, const TensorRef& y)) {
  const auto gradient = [derivative](const Backward& backward) {
    return backward.gradient * derivative(backward.input(), backward.output);
  };
  return add_elementwise({name, {}, std::make_shared<Trigonometric>(name, 1, body), gradient}, {x});
}

using Argument = const TensorRef&;

}  // namespace

TensorRef tan(const Arg& x) {
  return add_function(
      "tan", x, [](const Point& p) { return sin(p[0]) / cos(p[0]); }, [](Argument, Argument y) { return 1 + y * y; });
}

TensorRef asin(const Arg& x) {
  return add_function(
      "asin", x, [](const Point& p) { return angle(p[0], cosine_of_asin(p[0])); },
      [](Argument a, Argument) { return 1 / sqrt((1 - a) * (1 + a)); });
}

TensorRef acos(const Arg& x) {
  return add_function(
      "acos", x, [](const Point& p) { return upper_angle(cosine_of_asin(p[0]), p[0]); },
      [](Argument a, Argument) { return -1 / sqrt((1 - a) * (1 + a)); });
}

TensorRef atan(const Arg& x) {
  const auto body = [](const Point& p) {
    const Scalar a = abs(p[0]);
    const Scalar to_nearest_axis = small_atan(min(a, 1 / a));
    return with_sign_of(p[0], where(a > 1, pi / 2 - to_nearest_axis, to_nearest_axis));
  };
  return add_function("atan", x, body, [](Argument a, Argument) { return 1 / (1 + a * a); });
}

TensorRef atan2(const Arg& y, const Arg& x) {
  const auto gradient = [](const Backward& backward) {
    const TensorRef& rise = backward.inputs[0];
    const TensorRef& run = backward.inputs[1];
    const TensorRef squares = rise * rise + run * run;
    const TensorRef slope = (backward.which == 0 ? run : -rise) / where(equal(squares, 0), 1, squares);
    return sum_to(backward.gradient * slope, backward.input().shape());
  };
  const auto primitive = std::make_shared<Trigonometric>("atan2", 2, [](const Point& p) { return angle(p[0], p[1]); });
  return add_elementwise({"atan2", {}, primitive, gradient}, {y, x});
}

TensorRef sinh(const Arg& x) {
  return add_function(
      "sinh", x, [](const Point& p) { return tanh(p[0]) * hyperbolic_cosine(p[0]); },
      [](Argument a, Argument) { return cosh(a); });
}

TensorRef cosh(const Arg& x) {
  return add_function(
      "cosh", x, [](const Point& p) { return hyperbolic_cosine(p[0]); }, [](Argument a, Argument) { return sinh(a); });
}

TensorRef asinh(const Arg& x) {
  const auto body = [](const Point& p) {
    const Scalar a = abs(p[0]);
    return with_sign_of(p[0],
                        where(a > kHugeArgument, log(a) + std::numbers::ln2, log1p(a + a * a / (1 + sqrt(1 + a * a)))));
  };
  // The square of a huge argument would overflow.
  return add_function("asinh", x, body, [](Argument, Argument y) { return 1 / cosh(y); });
}

TensorRef acosh(const Arg& x) {
  const auto body = [](const Point& p) {
    const Scalar excess = p[0] - 1;
    return where(excess > kHugeArgument, log(p[0]) + std::numbers::ln2,
                 log1p(excess + sqrt(excess) * sqrt(excess + 2)));
  };
  return add_function("acosh", x, body, [](Argument a, Argument) { return 1 / (sqrt(a - 1) * sqrt(a + 1)); });
}

TensorRef atanh(const Arg& x) {
  return add_function(
      "atanh", x, [](const Point& p) { return 0.5 * (log1p(p[0]) - log1p(-p[0])); },
      [](Argument a, Argument) { return 1 / ((1 - a) * (1 + a)); });
}

TensorRef expm1(const Arg& x) {
  const auto body = [](const Point& p) {
    const Scalar half = tanh(p[0] * 0.5);
    return where(abs(p[0]) < 1, 2 * half / (1 - half), exp(p[0]) - 1);
  };
  return add_function("expm1", x, body, [](Argument a, Argument) { return exp(a); });
}

TensorRef log1p(const Arg& x) {
  return add_function(
      "log1p", x, [](const Point& p) { return log_of_one_plus(p[0]); },
      [](Argument a, Argument) { return 1 / (1 + a); });
}

}  // namespace lazuli
