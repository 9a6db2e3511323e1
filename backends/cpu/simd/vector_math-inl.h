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

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
// Both give NaN if either operand is NaN. x86's instructions give b in that case, so only a NaN in a needs a test. It
// sets every bit of the lane, which makes a NaN.
HWY_INLINE Vector minimum(Vector a, Vector b) { return hn::Or(hn::Min(a, b), hn::VecFromMask(kFloats, hn::IsNaN(a))); }
HWY_INLINE Vector maximum(Vector a, Vector b) { return hn::Or(hn::Max(a, b), hn::VecFromMask(kFloats, hn::IsNaN(a))); }
/// minimum(a, bound), for a bound that is neither NaN nor 0.
HWY_INLINE Vector at_most(Vector a, Vector bound) { return hn::Min(bound, a); }
#else
HWY_INLINE Vector minimum(Vector a, Vector b) { return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b); }
HWY_INLINE Vector maximum(Vector a, Vector b) { return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b); }
HWY_INLINE Vector at_most(Vector a, Vector bound) { return hn::IfThenElse(hn::Gt(a, bound), bound, a); }
#endif

/// c0 + x * (c1 + x * (...)).
template <typename... Rest>
HWY_INLINE Vector polynomial(Vector x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(c0));
  }
}

/// e^x = 2^n e^r, where n is the integer nearest to x / ln 2, and e^r is a minimax polynomial within 2e-9.
HWY_INLINE Vector exponential(Vector x) {
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  const Vector rounder = splat(0x1.8p23F);
  const Vector shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
  const Vector n = hn::Sub(shifted, rounder);

  // r = x - n ln 2. The first part of ln 2 has few enough bits for its product with n to be exact.
  constexpr float kLn2High = 0x1.62e4p-1F;
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);
  const Vector r = hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));

  const Vector series = polynomial(r, 1, 1.F, 0.49999994F, 0.166664302F, 0.0416680053F, 0.00837418437F, 0.001384362F);
  // Adding n to the exponent field multiplies by 2^n.
  const auto scaled = hn::Add(hn::BitCast(kInts, series), hn::ShiftLeft<23>(hn::BitCast(kInts, shifted)));

  // Beyond these bounds the result is too small or too large for a normal float. NaN fails both tests, and stays.
  const Vector bounded = hn::IfThenZeroElse(hn::Lt(x, splat(-87.33654F)), hn::BitCast(kFloats, scaled));
  return hn::IfThenElse(hn::Lt(x, splat(88.72284F)), bounded, hn::Add(x, splat(kInfinity)));
}

HWY_INLINE Vector logarithm(Vector x) {
  const auto ordinary = hn::And(hn::Gt(x, splat(0)), hn::Lt(x, splat(kInfinity)));
  // The square root is infinite for infinity, and NaN for NaN and below zero.
  const Vector special = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity), hn::Sqrt(x));
  return hn::IfThenElse(ordinary, hn::Log(kFloats, hn::IfThenElse(ordinary, x, splat(1))), special);
}

/// tanh(x) = 1 - 2 / (e^2x + 1). Near zero that difference cancels, so the Taylor series is used there.
HWY_INLINE Vector hyperbolic_tangent(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector far = hn::Sub(splat(1), hn::Div(splat(2), hn::Add(exponential(hn::Add(size, size)), splat(1))));
  const Vector near = polynomial(hn::Mul(x, x), 1, -1.F / 3, 2.F / 15, -17.F / 315, 62.F / 2835, -1382.F / 155925);
  return hn::IfThenElse(hn::Lt(size, splat(0.35F)), hn::Mul(x, near), hn::CopySignToAbs(far, x));
}

/// A minimax rational function, within 2e-8 up to 3.8. From there on the result rounds to 1.
HWY_INLINE Vector error_function(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector s = hn::Mul(x, x);
  const Vector p = polynomial(s, 1.12837911F, 0.186249584F, 0.0523107313F, 0.00361507642F, 2.86509428e-4F, 2.15104e-6F);
  const Vector q = polynomial(s, 1, 0.498392344F, 0.112491958F, 0.0146672707F, 0.00113510189F, 3.92135771e-5F);
  const Vector y = hn::Div(hn::Mul(size, p), q);
  return hn::CopySignToAbs(hn::IfThenElse(hn::Or(hn::Gt(size, splat(3.8F)), hn::Gt(y, splat(1))), splat(1), y), x);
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
