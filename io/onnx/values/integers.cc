#include "lazuli/io/onnx/values/integers.h"

#include <algorithm>
#include <cmath>

#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

/// From here on, f64 does not hold every integer.
constexpr double kExactLimit = 0x1p53;
/// A power is right only to a few units in its last place, so rounding it finds the integer only below this.
constexpr double kExactPowerLimit = 0x1p46;
/// Inexact integers that differ by less than this part of their size may have been rounded past each other.
constexpr double kConfusion = 0x1p-32;

/// The integers from `least` up to, but without, `least + count`.
struct IntegerRange {
  double least;
  double count;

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
    case Type::kUint8: return {0, 0x1p8};
    case Type::kUint16: return {0, 0x1p16};
    case Type::kUint32: return {0, 0x1p32};
    case Type::kUint64: return {0, 0x1p64};
    default: return {-0x1p63, 0x1p64};
  }
  // clang-format on
}

/// The floats that a cast to `type` is defined for. Runtimes take them to the short types through int32, and so wrap.
IntegerRange castable_to(Type type) {
  if (type == Type::kUint32) return {-0x1p31, 0x1p31 + 0x1p32};
  return range_of(range_of(type).wraps() ? Type::kInt32 : type);
}

/// The logarithm of 0 is often cast and then clipped or masked, so it has an integer in every type.
double cast_from_minus_infinity(Type type) { return std::max(castable_to(type).least, -kUndefinedInteger); }

/// What a cast to `type` gives for the floats above those, and for the floats below them and NaN. A type that wraps
/// has no value that would be refused later, so there it is NaN, which is.
double cast_from_above(Type type) { return range_of(type).wraps() ? NAN : kUndefinedInteger; }
double cast_from_below(Type type) { return range_of(type).wraps() ? NAN : cast_from_minus_infinity(type); }

bool is_inexact(double value) { return std::abs(value) >= kExactLimit; }

double wrapped(double whole, const IntegerRange& range) {
  const double rest = std::fmod(whole, range.count);
  if (rest < range.least) return rest + range.count;
  return rest >= range.end() ? rest - range.count : rest;
}

TensorRef wrapped(const TensorRef& whole, const IntegerRange& range) {
  const TensorRef rest = whole - floored(whole / range.count) * range.count;
  return range.least == 0 ? rest : where(rest >= range.end(), rest - range.count, rest);
}

TensorRef lost_from(double limit, const TensorRef& x) { return where(abs(x) < limit, x, NAN); }

/// A product of two 32-bit integers may be too large for f64, so this takes each half of b on its own.
TensorRef wrapped_product(const TensorRef& a, const TensorRef& b, const IntegerRange& range) {
  constexpr double kHalf = 0x1p16;
  const TensorRef high = floored(b / kHalf);
  return wrapped(a * high, range) * kHalf + a * (b - high * kHalf);
}

}  // namespace

Number fold_integers(Opcode opcode, Type type, Number a, Number b) {
  const Number result = fold(opcode, a, b);
  if (!result.is_plain() || opcode == Opcode::kMin || opcode == Opcode::kMax) return result;
  if (opcode == Opcode::kDiv && b.value == 0) return {kUndefinedInteger};
  if (opcode == Opcode::kMul && result.value == 0) return {0};
  if (opcode == Opcode::kDiv && std::abs(a.value) < kExactLimit && is_inexact(b.value)) return {0};
  if (opcode == Opcode::kMul && range_of(type).wraps() && is_inexact(result.value)) {
    const auto bits = [](const Number& factor) { return static_cast<uint64_t>(factor.integer()); };
    return as_integer({static_cast<double>(static_cast<uint32_t>(bits(a) * bits(b)))}, type, /*is_from_float=*/false);
  }
  // Exporters write the largest int64 for "to the end", and compute with it. That is harmless while the result is huge.
  const bool has_inexact_operand = is_inexact(a.value) || is_inexact(b.value);
  if (has_inexact_operand ? !is_inexact(result.value) : std::abs(result.value) >= 0x1p63) return {NAN};
  return as_integer({avoid_int64_limits(std::trunc(result.value))}, type, /*is_from_float=*/false);
}

Number as_integer(Number x, Type type, bool is_from_float) {
  if (!x.is_plain()) return x.value == std::trunc(x.value) ? x : kUnknownNumber;
  double whole = std::trunc(x.value) + 0;  // Integers have no -0.
  const IntegerRange range = range_of(type);
  const IntegerRange castable = castable_to(type);
  if (is_from_float && whole == -INFINITY) whole = cast_from_minus_infinity(type);
  if (is_from_float && (std::isnan(whole) || whole < castable.least)) whole = cast_from_below(type);
  if (is_from_float && whole >= castable.end()) whole = cast_from_above(type);
  if (range.wraps()) return {is_inexact(whole) ? NAN : wrapped(whole, range) + 0};
  // The largest int64 is rounded up to the end of the range.
  return {whole >= range.least && whole <= range.end() ? whole : NAN};
}

bool is_order_ambiguous(double a, double b) {
  const bool are_one_end = a == b && std::abs(a) == 0x1p63;
  return is_inexact(a) && is_inexact(b) && std::abs(a - b) < kConfusion * std::abs(a) && !are_one_end;
}

TensorRef is_order_ambiguous(const TensorRef& a, const TensorRef& b) {
  const TensorRef are_one_end = where(equal(a, b), equal(abs(a), 0x1p63), 0);
  const TensorRef are_close = where(minimum(abs(a), abs(b)) >= kExactLimit, abs(a - b) < kConfusion * abs(a), 0);
  return where(are_one_end, 0, are_close);
}

Value undefined_if_divisor_is_zero(const Value& result, const Value& divisor) {
  if (divisor.is_known() && std::ranges::count(divisor.numbers(), Number{0}) == 0) return result;
  return {result.type(), where(equal(divisor.wide_tensor(), 0), kUndefinedInteger, result.wide_tensor())};
}

TensorRef exact_operand(const Value& x) {
  return x.is_wide() ? lost_from(kExactLimit, x.wide_tensor()) : x.wide_tensor();
}

Value integers_from(const TensorRef& whole, Type type) {
  const IntegerRange range = range_of(type);
  const TensorRef exact = lost_from(kExactLimit, whole) + 0;  // Integers have no -0.
  if (range.wraps()) return {type, wrapped(exact, range)};
  return {type, range.least == 0 ? where(exact >= 0, exact, NAN) : exact};
}

Value integers_from_sums(const TensorRef& sums, const TensorRef& size, Type type) {
  return integers_from(where(size < kExactLimit, sums, NAN), type);
}

Value integer_arithmetic(Opcode opcode, const Value& a, const Value& b) {
  const TensorRef x = exact_operand(a);
  const TensorRef y = exact_operand(b);
  const IntegerRange range = range_of(a.type());
  if (opcode == Opcode::kAdd) return integers_from(x + y, a.type());
  if (opcode == Opcode::kSub) return integers_from(x - y, a.type());
  // An inexact divisor gives 0 whatever its digits are. An inexact factor gives 0, or a product that is lost.
  if (opcode == Opcode::kDiv)
    return undefined_if_divisor_is_zero(integers_from(truncated(x / b.wide_tensor()), a.type()), b);
  if (opcode == Opcode::kMul) {
    const bool needs_halves = range.count == 0x1p32;
    return integers_from(needs_halves ? wrapped_product(x, y, range) : a.wide_tensor() * b.wide_tensor(), a.type());
  }
  // Adding 0 times the operands keeps a lost one from giving 1.
  return integers_from(rounded(lost_from(kExactPowerLimit, pow(x, y))) + 0 * (x + y), a.type());
}

Value cast_to_integers(const Value& x, Type type) {
  if (!x.is_float()) {
    const bool fits =
        range_of(type).contains(range_of(x.is_wide() || x.type() != Type::kInt64 ? x.type() : Type::kInt32));
    return fits ? x.retyped(type) : integers_from(x.wide_tensor(), type);
  }
  const IntegerRange castable = castable_to(type);
  const TensorRef whole = truncated(x.wide_tensor());
  const TensorRef not_above = where(whole < castable.end(), whole, cast_from_above(type));
  const TensorRef not_below = where(whole >= castable.least, not_above, cast_from_below(type));
  const TensorRef defined = where(equal(whole, -INFINITY), cast_from_minus_infinity(type), not_below);
  return range_of(type).wraps() ? integers_from(defined, type) : Value(type, defined + 0);  // Integers have no -0.
}

TensorRef rounded(const TensorRef& x) { return stop_gradient(fake_quantize(x, 1)); }

TensorRef floored(const TensorRef& x) {
  const TensorRef nearest = rounded(x);
  return where(nearest > x, nearest - 1, nearest);
}

TensorRef truncated(const TensorRef& x) { return where(x < 0, -floored(-x), floored(x)); }

}  // namespace lazuli::onnx_import
