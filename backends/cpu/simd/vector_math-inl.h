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

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <numbers>

#include "lazuli/backends/cpu/simd/primitives.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
using TagOf = hn::CappedTag<T, kMaxLanes * sizeof(float) / sizeof(T)>;
template <typename T>
constexpr int64_t kLanesOf = hn::MaxLanes(TagOf<T>());
/// The type of a vector's elements.
template <typename V>
using ElementOf = hn::TFromV<V>;

using Floats = TagOf<float>;
using Vector = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr hn::RebindToSigned<Floats> kInts;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, kFloats, to); }
HWY_INLINE float sum_of_lanes(Vector value) { return hn::GetLane(hn::SumOfLanes(kFloats, value)); }

template <typename V>
HWY_INLINE V splat_as(double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<ElementOf<V>>(value));
}

/// The first `count` lanes, and zeros. Nothing beyond them is read.
HWY_INLINE Vector load_first(const float* from, int64_t count) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) {
    return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
  } else {
    std::array<float, kLanes> lanes{};
    for (int64_t lane = 0; lane < std::min(count, kLanes); ++lane) lanes[lane] = from[lane];
    return load(lanes.data());
  }
}

/// Copies rows of fewer columns than a vector has, in pieces of 8, 4, 2 and 1. On some processors a masked store takes
/// longer than those.
template <typename T, int64_t kPiece = kLanesOf<T> / 2>
HWY_INLINE void copy_short_rows(T* out, int64_t out_stride, const T* in, int64_t in_stride, int64_t rows,
                                int64_t columns) {
  if constexpr (kPiece > 0) {
    const int64_t taken = columns & kPiece;
    for (int64_t row = 0; taken != 0 && row < rows; ++row)
      __builtin_memcpy(out + row * out_stride, static_cast<const void*>(in + row * in_stride), kPiece * sizeof(T));
    copy_short_rows<T, kPiece / 2>(out + taken, out_stride, in + taken, in_stride, rows, columns);
  }
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3
// Both give NaN if either operand is NaN. x86's instructions give b in that case, so only a NaN in a needs a test. It
// sets every bit of the lane, which makes a NaN.
template <typename V>
HWY_INLINE V minimum(V a, V b) {
  return hn::Or(hn::Min(a, b), hn::VecFromMask(hn::DFromV<V>(), hn::IsNaN(a)));
}
template <typename V>
HWY_INLINE V maximum(V a, V b) {
  return hn::Or(hn::Max(a, b), hn::VecFromMask(hn::DFromV<V>(), hn::IsNaN(a)));
}
/// minimum(a, bound), for a bound that is neither NaN nor 0.
template <typename V>
HWY_INLINE V at_most(V a, V bound) {
  return hn::Min(bound, a);
}
template <typename V>
HWY_INLINE V at_least(V a, V bound) {
  return hn::Max(bound, a);
}
#else
template <typename V>
HWY_INLINE V minimum(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b);
}
template <typename V>
HWY_INLINE V maximum(V a, V b) {
  return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b);
}
template <typename V>
HWY_INLINE V at_most(V a, V bound) {
  return hn::IfThenElse(hn::Gt(a, bound), bound, a);
}
template <typename V>
HWY_INLINE V at_least(V a, V bound) {
  return hn::IfThenElse(hn::Lt(a, bound), bound, a);
}
#endif

/// c0 + x * (c1 + x * (...)).
template <typename V, typename... Rest>
HWY_INLINE V polynomial(V x, double c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat_as<V>(c0);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat_as<V>(c0));
  }
}

/// What the exponential function needs to know of a type.
template <typename T>
struct ExpConstants;

template <>
struct ExpConstants<float> {
  /// The two parts of ln 2. The first has few enough bits for its product with an exponent to be exact.
  static constexpr double kLn2High = 0x1.62e4p-1;
  static constexpr double kLn2Low = std::numbers::ln2 - kLn2High;
  /// Beyond these arguments the result is too small or too large for a normal number.
  static constexpr double kLowest = -87.33654F;
  static constexpr double kHighest = 88.72284F;

  /// (e^r - 1) / r for |r| up to ln 2 / 2. It is a minimax polynomial, which gives e^r within 2e-9.
  static HWY_INLINE Vector slope(Vector r) {
    return polynomial(r, 1, 0.49999994F, 0.166664302F, 0.0416680053F, 0.00837418437F, 0.001384362F);
  }
};

template <>
struct ExpConstants<double> {
  static constexpr double kLn2High = 0x1.62e42feep-1;
  static constexpr double kLn2Low = 1.9082149292705877e-10;
  static constexpr double kLowest = -708.396418532264;
  static constexpr double kHighest = 709.7827128933841;

  /// The Taylor series, whose next term is below 5e-18.
  static HWY_INLINE auto slope(hn::Vec<TagOf<double>> r) {
    return polynomial(r, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
                      1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800);
  }
};

/// e^x = 2^n e^r, where n is the integer nearest to x / ln 2.
template <typename V>
struct ExpParts {
  using Constants = ExpConstants<ElementOf<V>>;
  static constexpr int kFractionBits = std::numeric_limits<ElementOf<V>>::digits - 1;
  static constexpr int kExponentBias = std::numeric_limits<ElementOf<V>>::max_exponent - 1;

  HWY_INLINE explicit ExpParts(V x, int bias = kExponentBias) {
    // Adding this rounds to an integer, and leaves that in the low bits, with the bias.
    const V rounder = splat_as<V>(1.5 * (int64_t{1} << kFractionBits) + bias);
    const V shifted = hn::MulAdd(x, splat_as<V>(std::numbers::log2e), rounder);
    const V n = hn::Sub(shifted, rounder);
    r = hn::NegMulAdd(n, splat_as<V>(Constants::kLn2Low), hn::NegMulAdd(n, splat_as<V>(Constants::kLn2High), x));

    const hn::DFromV<V> tag;
    power = hn::BitCast(tag, hn::ShiftLeft<kFractionBits>(hn::BitCast(hn::RebindToSigned<decltype(tag)>(), shifted)));
  }

  HWY_INLINE V exp_of_r() const { return hn::MulAdd(Constants::slope(r), r, splat_as<V>(1)); }

  V r;
  /// Its exponent field is n plus the bias. With the usual bias it is 2^n, and infinite for the first n that is too
  /// large.
  V power;
};

/// With kNeverPositive it need not test for overflow.
template <bool kNeverPositive = false, typename V>
HWY_INLINE V exponential(V x) {
  using Constants = ExpConstants<ElementOf<V>>;
  const auto underflows = hn::Lt(x, splat_as<V>(Constants::kLowest));
  if constexpr (kNeverPositive) {
    const ExpParts parts(x);
    return hn::IfThenZeroElse(underflows, hn::Mul(parts.exp_of_r(), parts.power));
  }

  // Adding n to the exponent field multiplies by 2^n, even where that is no number. NaN fails the last test, and stays.
  const hn::DFromV<V> tag;
  const hn::RebindToSigned<decltype(tag)> bits;
  const ExpParts parts(x, /*bias=*/0);
  const V scaled = hn::BitCast(tag, hn::Add(hn::BitCast(bits, parts.exp_of_r()), hn::BitCast(bits, parts.power)));
  return hn::IfThenElse(hn::Lt(x, splat_as<V>(Constants::kHighest)), hn::IfThenZeroElse(underflows, scaled),
                        hn::Add(x, splat_as<V>(kInfinity)));
}

/// 1 / (1 + e^-x). Beyond the bounds here it is 1 and 0.
HWY_INLINE Vector logistic(Vector x) {
  const ExpParts parts(at_most(at_least(hn::Neg(x), splat(-30)), splat(89)));
  return hn::Div(splat(1), hn::MulAdd(parts.exp_of_r(), parts.power, splat(1)));
}

template <typename V>
HWY_INLINE V logarithm(V x) {
  const V zero = splat_as<V>(0);
  const auto ordinary = hn::And(hn::Gt(x, zero), hn::Lt(x, splat_as<V>(kInfinity)));
  // The square root is infinite for infinity, and NaN for NaN and below zero.
  const V special = hn::IfThenElse(hn::Eq(x, zero), splat_as<V>(-kInfinity), hn::Sqrt(x));
  return hn::IfThenElse(ordinary, hn::Log(hn::DFromV<V>(), hn::IfThenElse(ordinary, x, splat_as<V>(1))), special);
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
/// |x|^y for a finite x, as e^(y ln |x|). The exponential magnifies the error of its argument, so both are computed in
/// doubles, to about 11 digits.
HWY_INLINE Vector power_of_magnitude(Vector x, Vector y) {
  // |x| = 2^k m, where m is between √½ and √2.
  const auto bits = hn::BitCast(kInts, hn::Abs(x));
  const auto whole_k = hn::ShiftRight<23>(hn::Sub(bits, hn::BitCast(kInts, splat(std::numbers::sqrt2_v<float> / 2))));
  const Vector m = hn::BitCast(kFloats, hn::Sub(bits, hn::ShiftLeft<23>(whole_k)));
  const Vector k = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity), hn::ConvertTo(kFloats, whole_k));

  using Doubles = hn::Vec<TagOf<double>>;
  const hn::Half<Floats> half;
  const auto of_half = [&](bool is_upper) HWY_ATTR __attribute__((always_inline)) {
    const auto widen = [&](Vector floats) HWY_ATTR {
      return hn::PromoteTo(TagOf<double>(), is_upper ? hn::UpperHalf(half, floats) : hn::LowerHalf(half, floats));
    };
    // ln m = 2 artanh s.
    const Doubles s = hn::Div(hn::Sub(widen(m), splat_as<Doubles>(1)), hn::Add(widen(m), splat_as<Doubles>(1)));
    const Doubles series = polynomial(hn::Mul(s, s), 2, 2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13);
    const Doubles log = hn::MulAdd(s, series, hn::Mul(widen(k), splat_as<Doubles>(std::numbers::ln2)));

    const Doubles beyond_floats = splat_as<Doubles>(128);
    const ExpParts parts(at_most(at_least(hn::Mul(widen(y), log), hn::Neg(beyond_floats)), beyond_floats));
    const Doubles exp_of_r =
        polynomial(parts.r, 1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880);
    return hn::DemoteTo(half, hn::Mul(exp_of_r, parts.power));
  };
  return hn::Combine(kFloats, of_half(/*is_upper=*/true), of_half(/*is_upper=*/false));
}
#endif

/// tanh(x) = m / (m + 2) for x >= 0, where m = e^2x - 1 = 2^n (e^r - 1) + (2^n - 1). In that form nothing cancels near
/// zero. From 20 on, the result rounds to 1.
template <typename V>
HWY_INLINE V hyperbolic_tangent(V x) {
  const V size = at_most(hn::Abs(x), splat_as<V>(20));
  const ExpParts parts(hn::Add(size, size));
  const V m = hn::MulAdd(hn::Mul(parts.power, parts.r), ExpConstants<ElementOf<V>>::slope(parts.r),
                         hn::Sub(parts.power, splat_as<V>(1)));
  return hn::CopySign(hn::Div(m, hn::Add(m, splat_as<V>(2))), x);
}

/// The sine or the cosine of floats. With x = r + n π/2, it is ±sin r or ±cos r, by the last two bits of n.
template <bool kIsCosine>
HWY_INLINE Vector sinusoid(Vector x) {
  const Vector rounder = splat(0x1.8p23F);
  const Vector shifted = hn::MulAdd(x, splat(2 * std::numbers::inv_pi_v<float>), rounder);
  const Vector n = hn::Sub(shifted, rounder);

  // All parts of π/2 but the last have 11 bits or fewer, so their products with n are exact up to this argument.
  constexpr float kMaxReduced = 0x1p13F;
  Vector r = x;
#pragma GCC unroll 4
  for (const float part : {0x1.92p0F, 0x1.fb4p-12F, 0x1.444p-24F, 0x1.68c234p-39F})
    r = hn::NegMulAdd(n, splat(part), r);

  const Vector square = hn::Mul(r, r);
  const Vector sine = hn::Mul(r, polynomial(square, 1, -1. / 6, 1. / 120, -1. / 5040, 1. / 362880));
  const Vector cosine = polynomial(square, 1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800);
  const auto quadrant = hn::Add(hn::BitCast(kInts, shifted), hn::Set(kInts, kIsCosine ? 1 : 0));
  const auto is_odd = hn::RebindMask(kFloats, hn::TestBit(quadrant, hn::Set(kInts, 1)));
  const Vector sign = hn::And(hn::BitCast(kFloats, hn::ShiftLeft<30>(quadrant)), splat(-0.0F));
  const Vector result = hn::Xor(hn::IfThenElse(is_odd, cosine, sine), sign);
  if (HWY_LIKELY(hn::AllTrue(kFloats, hn::Lt(hn::Abs(x), splat(kMaxReduced))))) return result;

  std::array<float, kLanes> arguments;
  std::array<float, kLanes> results;
  store(x, arguments.data());
  store(result, results.data());
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    const float argument = arguments[lane];
    if (!(std::abs(argument) < kMaxReduced)) results[lane] = kIsCosine ? std::cos(argument) : std::sin(argument);
  }
  return load(results.data());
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

HWY_INLINE Vector round_to_even(Vector x) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4) return hn::Round(x);

  // Adding 2^23 rounds away the fraction, ties to even. From there on, every float is an integer already.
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
