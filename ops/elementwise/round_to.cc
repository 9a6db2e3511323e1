#include "lazuli/ops/elementwise/round_to.h"

#include <algorithm>
#include <cmath>

#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/basic_operations.h"

namespace lazuli {
namespace {

struct FloatFormat {
  /// The binary digits of a normal number, its leading 1 included.
  int digits;
  int max_exponent;

  int min_exponent() const { return 1 - max_exponent; }
  /// From here on numbers round to infinity: it lies halfway between the largest one and the next power of two.
  double overflow() const { return std::ldexp(2 - std::ldexp(1, -digits), max_exponent); }
};

FloatFormat float_format(ShortFloat format) {
  return format == ShortFloat::kF16 ? FloatFormat{11, 15} : FloatFormat{8, 127};
}

/// Inputs: x.
class RoundTo final : public FormulaOperation {
 public:
  explicit RoundTo(ShortFloat format)
      : FormulaOperation("RoundTo", Attributes{{"", kShortFloatNames[static_cast<size_t>(format)]}}, 1),
        format_(float_format(format)) {}

  Scalar formula(const Point& point) const override {
    const Scalar x = point[0];
    const int dropped_digits = traits_of(x.dtype()).digits - format_.digits;

    // Veltkamp's splitting keeps the leading digits, and rounds them to even. It multiplies, so a large number is
    // scaled down first.
    const Scalar is_large = abs(x) > 1;
    const Scalar scaled = where(is_large, x * 0x1p-32, x);
    const Scalar spread = scaled * (std::ldexp(1, dropped_digits) + 1);
    const Scalar leading = spread - (spread - scaled);
    const Scalar normal = where(is_large, leading * 0x1p32, leading);

    // Subnormal numbers are evenly spaced, so they are rounded as integer multiples of that spacing. Its reciprocal is
    // applied in two factors, since for bfloat16 it is too large for an f32.
    const double smallest_normal = std::ldexp(1, format_.min_exponent());
    const double steps = std::ldexp(1, format_.digits - 1);
    const Scalar subnormal = round(x * (1 / smallest_normal) * steps) * (1 / steps) * smallest_normal;

    return where(abs(x) >= format_.overflow(), x * INFINITY, where(abs(x) < smallest_normal, subnormal, normal));
  }

 private:
  FloatFormat format_;
};

}  // namespace

TensorRef round_to(const Arg& x, ShortFloat format) {
  const Attributes attributes = {{"format", kShortFloatNames[static_cast<size_t>(format)]}};
  return add_elementwise({"round_to", attributes, std::make_shared<RoundTo>(format), pass_gradient}, {x});
}

double rounded_to(double x, ShortFloat format) {
  const FloatFormat target = float_format(format);
  if (x == 0 || std::isnan(x)) return x;
  if (std::abs(x) >= target.overflow()) return x * INFINITY;
  const int last_place = std::max(std::ilogb(x), target.min_exponent()) + 1 - target.digits;
  return std::ldexp(std::nearbyint(std::ldexp(x, -last_place)), last_place);
}

}  // namespace lazuli
