#include "lazuli/io/onnx/values/integers.h"

#include <algorithm>
#include <cmath>

#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

/// pow may be off by a few units in the last place, so rounding its result gives the right integer only below this.
constexpr double kExactPowerLimit = 0x1p46;
/// Inexact integers whose relative difference is below this may have been rounded past each other.
constexpr double kAmbiguousDifference = 0x1p-32;

/// The integers in [least, least + count).
struct IntegerRange {
  double least;
  double count;

  /// Whether we emulate wrap-around for this range. For 64 bits we cannot, so an overflow is poison.
  bool wraps() const { return count < kExactLimit; }
  double end() const { return least + count; }
  bool contains(const IntegerRange& other) const { return least <= other.least && other.end() <= end(); }
};

IntegerRange range_of(Type type) {
  // clang-format off
  switch (type) {
    case Type::kBool: return {0, 2};
    case Type::kInt8: return {-0x1p7, 0x1p8};
    case Type::kInt16: return {-0x1p15, 0x1p16};
    case Type::kInt32: return {-0x1p31, 0x1p32};
    case Type::kInt64: return {-0x1p63, 0x1p64};
    case Type::kUint8: return {0, 0x1p8};
    case Type::kUint16: return {0, 0x1p16};
    case Type::kUint32: return {0, 0x1p32};
    case Type::kUint64: return {0, 0x1p64};
    case Type::kFloat:
    case Type::kFloat16:
    case Type::kBfloat16:
    case Type::kDouble: break;
  }
  // clang-format on
  // Only a malformed model mixes floats into integer arithmetic.
  return range_of(Type::kInt64);
}

/// The floats for which a cast to `type` is defined. Other runtimes cast to the narrow types by way of int32, so a
/// float within the range of int32 wraps around.
IntegerRange castable_to(Type type) {
  if (type == Type::kUint32) return {-0x1p31, 0x1p31 + 0x1p32};
  return range_of(range_of(type).wraps() ? Type::kInt32 : type);
}

/// Models often cast log(0) and then clip or mask the result, so -inf casts to an ordinary integer in every type.
double cast_of_minus_infinity(Type type) { return std::max(castable_to(type).least, -kUndefinedInteger); }

// What a cast gives for floats above the castable range, and for floats below it or NaN. A type that wraps has no value
// that would be caught later as an output or an index, so there the result is poison.

double cast_of_too_large(Type type) { return range_of(type).wraps() ? NAN : kUndefinedInteger; }
double cast_of_too_small(Type type) { return range_of(type).wraps() ? NAN : cast_of_minus_infinity(type); }

/// Integers have no negative zero, and adding 0 turns -0 into +0.
template <typename T>
T without_negative_zero(const T& x) {
  return x + 0;
}

/// Reduces a whole number modulo the size of `range`, into that range.
double wrapped(double whole, const IntegerRange& range) {
  const double rest = std::fmod(whole, range.count);
  if (rest < range.least) return rest + range.count;
  return rest >= range.end() ? rest - range.count : rest;
}

TensorRef wrapped(const TensorRef& whole, const IntegerRange& range) {
  const TensorRef rest = whole - floored(whole / range.count) * range.count;
  return range.least == 0 ? rest : where(rest >= range.end(), rest - range.count, rest);
}

TensorRef poison_unless_below(double limit, const TensorRef& x) { return where(abs(x) < limit, x, NAN); }

/// A number that is congruent to a * b modulo 2^32. The product of two 32-bit integers may be too large for f64, so b
/// is split as high * 2^16 + low, and a * high is reduced before it is scaled.
TensorRef product_modulo_32_bits(const TensorRef& a, const TensorRef& b, const IntegerRange& range) {
  constexpr double kHalfWord = 0x1p16;
  const TensorRef high = floored(b / kHalfWord);
  const TensorRef low = b - high * kHalfWord;

  const TensorRef low_product = a * low;
  const TensorRef high_product = wrapped(a * high, range) * kHalfWord;
  return high_product + low_product;
}

}  // namespace

bool is_order_ambiguous(double a, double b) {
  const bool are_same_limit = a == b && std::abs(a) == 0x1p63;
  const bool are_close = std::abs(a - b) < kAmbiguousDifference * std::abs(a);
  return is_inexact(a) && is_inexact(b) && are_close && !are_same_limit;
}

TensorRef is_order_ambiguous(const TensorRef& a, const TensorRef& b) {
  // On conditions, where(p, q, 0) is "p and q".
  const TensorRef are_same_limit = where(equal(a, b), equal(abs(a), 0x1p63), 0);
  const TensorRef are_close = abs(a - b) < kAmbiguousDifference * abs(a);
  const TensorRef are_inexact = minimum(abs(a), abs(b)) >= kExactLimit;
  return where(are_same_limit, 0, where(are_inexact, are_close, 0));
}

Number fold_integers(Opcode opcode, Type type, Number a, Number b) {
  const Number result = fold(opcode, a, b);
  if (!result.is_plain() || opcode == Opcode::kMin || opcode == Opcode::kMax) return result;

  if (opcode == Opcode::kDiv) {
    if (b.value == 0) return {kUndefinedInteger};
    if (std::abs(a.value) < kExactLimit && is_inexact(b.value)) return {0};
  }
  if (opcode == Opcode::kMul) {
    if (result.value == 0) return {0};
    if (range_of(type).wraps() && is_inexact(result.value)) {
      const uint64_t product = static_cast<uint64_t>(a.integer()) * static_cast<uint64_t>(b.integer());
      const auto low_bits = static_cast<uint32_t>(product);
      return as_integer({static_cast<double>(low_bits)}, type, /*is_from_float=*/false);
    }
  }

  // Exporters write INT64_MAX for "to the end", and then compute with it. That is harmless as long as the result stays
  // huge, but a small result would depend on digits that have been rounded away.
  if (is_inexact(a.value) || is_inexact(b.value)) {
    if (!is_inexact(result.value)) return {NAN};
  } else if (std::abs(result.value) >= 0x1p63) {
    return {NAN};
  }
  return as_integer({avoid_int64_limits(std::trunc(result.value))}, type, /*is_from_float=*/false);
}

Number as_integer(Number x, Type type, bool is_from_float) {
  if (!x.is_plain()) return x.value == std::trunc(x.value) ? x : kUnknownNumber;

  double whole = without_negative_zero(std::trunc(x.value));
  if (is_from_float) {
    const IntegerRange castable = castable_to(type);
    if (whole == -INFINITY) whole = cast_of_minus_infinity(type);
    if (std::isnan(whole) || whole < castable.least) whole = cast_of_too_small(type);
    if (whole >= castable.end()) whole = cast_of_too_large(type);
  }

  const IntegerRange range = range_of(type);
  if (range.wraps()) return {is_inexact(whole) ? NAN : without_negative_zero(wrapped(whole, range))};
  // The end of the range is included, because the type's largest integer rounds up to it.
  const bool fits = whole >= range.least && whole <= range.end();
  return {fits ? whole : NAN};
}

TensorRef exact_operand(const Value& x) {
  return x.is_wide() ? poison_unless_below(kExactLimit, x.wide_tensor()) : x.wide_tensor();
}

Value integers_from(const TensorRef& whole, Type type) {
  const IntegerRange range = range_of(type);
  const TensorRef exact = without_negative_zero(poison_unless_below(kExactLimit, whole));
  if (range.wraps()) return {type, wrapped(exact, range)};

  // A negative uint64 would wrap to an inexact one.
  const bool is_unsigned = range.least == 0;
  return {type, is_unsigned ? where(exact >= 0, exact, NAN) : exact};
}

Value integers_from_sums(const TensorRef& sums, const TensorRef& magnitudes, Type type) {
  return integers_from(where(magnitudes < kExactLimit, sums, NAN), type);
}

Value integer_arithmetic(Opcode opcode, const Value& a, const Value& b) {
  const Type type = a.type();
  const TensorRef x = exact_operand(a);
  const TensorRef y = exact_operand(b);

  if (opcode == Opcode::kAdd) return integers_from(x + y, type);
  if (opcode == Opcode::kSub) return integers_from(x - y, type);
  if (opcode == Opcode::kDiv) {
    // An inexact divisor is allowed: it is larger than x, so the quotient is 0 whatever its digits are.
    const Value quotient = integers_from(truncated(x / b.wide_tensor()), type);
    return undefined_if_divisor_is_zero(quotient, b);
  }
  if (opcode == Opcode::kMul) {
    const IntegerRange range = range_of(type);
    if (range.count == 0x1p32) return integers_from(product_modulo_32_bits(x, y, range), type);
    // An inexact factor is allowed: the product is either 0, or so large that it becomes poison.
    return integers_from(a.wide_tensor() * b.wide_tensor(), type);
  }

  // pow(NaN, 0) and pow(1, NaN) are 1. Adding this term, which is 0 or NaN, keeps the poison.
  const TensorRef poison_of_operands = 0 * (x + y);
  const TensorRef power = rounded(poison_unless_below(kExactPowerLimit, pow(x, y)));
  return integers_from(power + poison_of_operands, type);
}

Value undefined_if_divisor_is_zero(const Value& result, const Value& divisor) {
  if (divisor.is_known() && std::ranges::count(divisor.numbers(), Number{0}) == 0) return result;
  return {result.type(), where(equal(divisor.wide_tensor(), 0), kUndefinedInteger, result.wide_tensor())};
}

Value cast_to_integers(const Value& x, Type type) {
  if (!x.is_float()) {
    // An int64 that is not wide is held in i32, so it has only that range.
    const Type source = x.type() == Type::kInt64 && !x.is_wide() ? Type::kInt32 : x.type();
    const bool always_fits = range_of(type).contains(range_of(source));
    return always_fits ? x.retyped(type) : integers_from(x.wide_tensor(), type);
  }

  // These are the cases of as_integer. NaN fails both comparisons, and so counts as too small.
  const IntegerRange castable = castable_to(type);
  const TensorRef whole = truncated(x.wide_tensor());
  const TensorRef not_above = where(whole < castable.end(), whole, cast_of_too_large(type));
  const TensorRef not_below = where(whole >= castable.least, not_above, cast_of_too_small(type));
  const TensorRef result = where(equal(whole, -INFINITY), cast_of_minus_infinity(type), not_below);
  return range_of(type).wraps() ? integers_from(result, type) : Value(type, without_negative_zero(result));
}

TensorRef rounded(const TensorRef& x) { return stop_gradient(fake_quantize(x, 1)); }

TensorRef floored(const TensorRef& x) {
  const TensorRef nearest = rounded(x);
  return where(nearest > x, nearest - 1, nearest);
}

TensorRef truncated(const TensorRef& x) { return where(x < 0, -floored(-x), floored(x)); }

}  // namespace lazuli::onnx_import
