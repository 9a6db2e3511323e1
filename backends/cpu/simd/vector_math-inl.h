// Functions of a vector that are right for every input. Highway's own are specified only for finite ones in a range.
// This header is read once for each instruction set, hence the guard that toggles.
#if defined(LAZULI_VECTOR_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LAZULI_VECTOR_MATH_INL_H_
#undef LAZULI_VECTOR_MATH_INL_H_
#else
#define LAZULI_VECTOR_MATH_INL_H_
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <cstdint>
#include <limits>
#include <numbers>

#include "lazuli/backends/cpu/simd/primitives.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kMaxLanes>;
using Vector = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr hn::RebindToSigned<Floats> kInts;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, kFloats, to); }
HWY_INLINE float sum_of_lanes(Vector value) { return hn::GetLane(hn::SumOfLanes(kFloats, value)); }

// Where a comparison with NaN fails, these take b; so only a NaN in a needs a test.
HWY_INLINE Vector minimum(Vector a, Vector b) { return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b); }
HWY_INLINE Vector maximum(Vector a, Vector b) { return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b); }

/// c0 + x * (c1 + x * (...)).
template <typename... Rest>
HWY_INLINE Vector polynomial(Vector x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(c0));
  }
}

/// e^x = 2^n e^r, where n is the integer nearest to x / ln 2, and e^r is a Taylor polynomial.
HWY_INLINE Vector exponential(Vector x) {
  // Beyond these bounds the result is 0 or infinite. NaN fails both tests, and carries on through the arithmetic.
  x = hn::IfThenElse(hn::Lt(x, splat(-104)), splat(-104), hn::IfThenElse(hn::Gt(x, splat(89)), splat(89), x));
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  const Vector rounder = splat(0x1.8p23F);
  const Vector shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
  const Vector n = hn::Sub(shifted, rounder);
  // The first part of ln 2 has few enough bits for its product with n to be exact.
  constexpr float kLn2High = 0x1.62e4p-1F;
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  const Vector r = hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
  const Vector series = polynomial(r, 1, 1.F, 1.F / 2, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720, 1.F / 5040);
  // 2^n may lie outside the normal range although the result does not, so it is applied in two halves.
  const auto biased = hn::Sub(hn::BitCast(kInts, shifted), hn::Sub(hn::BitCast(kInts, rounder), hn::Set(kInts, 254)));
  const auto half = hn::ShiftRight<1>(biased);
  const Vector first = hn::BitCast(kFloats, hn::ShiftLeft<23>(half));
  const Vector second = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::Sub(biased, half)));
  return hn::Mul(hn::Mul(series, first), second);
}

HWY_INLINE Vector logarithm(Vector x) {
  const auto ordinary = hn::And(hn::Gt(x, splat(0)), hn::Lt(x, splat(kInfinity)));
  // The square root is infinite for infinity, and NaN for NaN and below zero.
  const Vector special = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity), hn::Sqrt(x));
  return hn::IfThenElse(ordinary, hn::Log(kFloats, hn::IfThenElse(ordinary, x, splat(1))), special);
}

/// 1 - 2 / (e^2x + 1), except near zero, where that cancels and the Taylor series does not.
HWY_INLINE Vector hyperbolic_tangent(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector far = hn::Sub(splat(1), hn::Div(splat(2), hn::Add(exponential(hn::Add(size, size)), splat(1))));
  const Vector near = polynomial(hn::Mul(x, x), 1, -1.F / 3, 2.F / 15, -17.F / 315, 62.F / 2835, -1382.F / 155925);
  return hn::IfThenElse(hn::Lt(size, splat(0.35F)), hn::Mul(x, near), hn::CopySignToAbs(far, x));
}

/// The Taylor series near zero; elsewhere Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7.
HWY_INLINE Vector error_function(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector square = hn::Mul(x, x);
  const Vector t = hn::Div(splat(1), hn::MulAdd(size, splat(0.3275911F), splat(1)));
  const Vector tail = polynomial(t, 0, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
  const Vector far = hn::NegMulAdd(tail, exponential(hn::Neg(square)), splat(1));
  const Vector near = polynomial(square, 1, -1.F / 3, 1.F / 10, -1.F / 42, 1.F / 216, -1.F / 1320, 1.F / 9360);
  const Vector scaled = hn::Mul(x, splat(2 * std::numbers::inv_sqrtpi_v<float>));
  return hn::IfThenElse(hn::Lt(size, splat(0.6F)), hn::Mul(scaled, near), hn::CopySignToAbs(far, x));
}

/// Adding 2^23 rounds away the fraction, ties to even. From there on, every float is an integer already.
HWY_INLINE Vector round_to_even(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector big = splat(0x1p23F);
  return hn::IfThenElse(hn::Lt(size, big), hn::CopySignToAbs(hn::Sub(hn::Add(size, big), big), x), x);
}

HWY_INLINE Vector round_down(Vector x) {
  const Vector nearest = round_to_even(x);
  return hn::IfThenElse(hn::Gt(nearest, x), hn::Sub(nearest, splat(1)), nearest);
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
