// Functions of each element. At a kink the derivative is 0. Only neg, abs, square and relu take integers.
#pragma once

#include <array>
#include <cstdint>

#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

TensorRef neg(const Arg& x);
TensorRef abs(const Arg& x);
TensorRef exp(const Arg& x);
TensorRef log(const Arg& x);
TensorRef sqrt(const Arg& x);
TensorRef square(const Arg& x);
TensorRef sin(const Arg& x);
TensorRef cos(const Arg& x);
TensorRef erf(const Arg& x);
TensorRef sigmoid(const Arg& x);
TensorRef tanh(const Arg& x);
TensorRef silu(const Arg& x);
/// The exact form, with erf.
TensorRef gelu(const Arg& x);
/// The approximation with tanh.
TensorRef gelu_tanh(const Arg& x);
TensorRef relu(const Arg& x);
/// x above 0, else x * negative_slope. As in PyTorch, the derivative at 0 is that slope.
TensorRef leaky_relu(const Arg& x, double negative_slope = 0.01);
/// log(1 + exp(beta * x)) / beta, or x where beta * x is above `threshold`.
TensorRef softplus(const Arg& x, double beta = 1, double threshold = 20);
/// clamp(x, 0, 1).
TensorRef crelu(const Arg& x);
/// The square of crelu.
TensorRef screlu(const Arg& x);
/// The square of relu.
TensorRef sqrrelu(const Arg& x);
TensorRef clamp(const Arg& x, double min, double max);
/// |x|^power, for a positive power.
TensorRef abs_pow(const Arg& x, double power);

enum class Rounding : uint8_t {
  kNearest,   ///< With ties to even.
  kFloor,     ///< Downwards, as shifting an integer to the right does.
  kTruncate,  ///< Towards zero, as dividing integers does.
};
/// Internal: in the order of Rounding, as files spell them.
inline constexpr std::array<const char*, 3> kRoundingNames = {"nearest", "floor", "truncate"};

/// Rounds x to a multiple of 1 / scale. A multiple stays as it is, whatever the rounding. The gradient passes
/// unchanged.
TensorRef fake_quantize(const Arg& x, double scale, Rounding rounding = Rounding::kNearest);
/// x, with no gradient.
TensorRef stop_gradient(const Arg& x);

inline TensorRef operator-(const Arg& x) { return neg(x); }

enum class UnaryKind : uint8_t {
  kNeg,
  kAbs,
  kExp,
  kLog,
  kSqrt,
  kSquare,
  kSigmoid,
  kTanh,
  kSilu,
  kGelu,
  kRelu,
  kCrelu,
  kScrelu,
  kSqrrelu,
  kClamp,
  kAbsPow,
  kFakeQuantize,
  kSin,
  kCos,
  kErf,
  kGeluTanh,
  kLeakyRelu,
  kSoftplus,
};

/// One of the functions above. `first` and `second` are the numbers that it takes after x, such as clamp's min and max.
struct UnaryFunction {
  UnaryKind kind = UnaryKind::kNeg;
  double first = 0;
  double second = 0;
  Rounding rounding = Rounding::kNearest;
};

/// Inputs: x.
class Unary final : public FormulaOperation {
 public:
  explicit Unary(const UnaryFunction& function);
  UnaryKind kind() const { return function_.kind; }
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  Scalar formula(const Point& point) const override;

 private:
  UnaryFunction function_;
};

/// Inputs: x, the function's output, and that output's gradient, all of one shape. Gives the gradient of x.
class UnaryBackward final : public FormulaOperation {
 public:
  explicit UnaryBackward(const UnaryFunction& function);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  Scalar formula(const Point& point) const override;

 private:
  UnaryFunction function_;
};

}  // namespace lazuli
