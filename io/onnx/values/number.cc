#include "lazuli/io/onnx/values/number.h"

#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/io/onnx/values/refusal.h"

namespace lazuli::onnx_import {
namespace {

/// Folds a < b or a <= b. Both sides are linear in the batch size, so the result holds for every batch if it is the
/// same for the smallest and the largest.
Number fold_ordering(Opcode opcode, Number a, Number b) {
  if (a.unit > Unit::kBatchSize || b.unit > Unit::kBatchSize) return kUnknownNumber;

  const auto result_at = [&](double batch) {
    const double left = a.is_plain() ? a.value : a.value * batch;
    const double right = b.is_plain() ? b.value : b.value * batch;
    return compute_in_f64(opcode, left, right, 0);
  };
  return result_at(1) == result_at(INT32_MAX) ? Number{result_at(1)} : kUnknownNumber;
}

/// Folds a minimum, a maximum or a test for equality, all of which follow from a <= b and b <= a.
Number fold_by_ordering(Opcode opcode, Number a, Number b) {
  constexpr Number kTrue = {1};
  constexpr Number kFalse = {0};
  const Number at_most = fold_ordering(Opcode::kLessEqual, a, b);
  const Number at_least = fold_ordering(Opcode::kLessEqual, b, a);

  if (opcode == Opcode::kEqual) {
    if (at_most == kFalse || at_least == kFalse) return kFalse;
    return at_most == at_least ? at_most : kUnknownNumber;
  }

  if (at_most != kTrue && at_least != kTrue) return kUnknownNumber;
  const bool a_is_smaller = at_most == kTrue;
  return a_is_smaller == (opcode == Opcode::kMin) ? a : b;
}

/// Folds operands of which at least one depends on the batch. A result that is not a multiple of one unit is unknown.
Number fold_symbolic(Opcode opcode, Number a, Number b) {
  const double value = compute_in_f64(opcode, a.value, b.value, 0);

  if (opcode == Opcode::kAdd || opcode == Opcode::kSub) {
    const bool keeps_unit = a.unit == b.unit || b == Number{0};
    return keeps_unit ? Number{value, a.unit} : kUnknownNumber;
  }
  if (opcode == Opcode::kMul) {
    const bool stays_linear = a.is_plain() || b.is_plain();
    return stays_linear ? Number{value, std::max(a.unit, b.unit)} : kUnknownNumber;
  }
  if (opcode == Opcode::kDiv) {
    if (a.unit == Unit::kBatchSize && b.unit == Unit::kBatchSize) return {value};
    const bool divides_evenly = b.is_plain() && value == std::trunc(value);
    return divides_evenly ? Number{value, a.unit} : kUnknownNumber;
  }
  if (opcode == Opcode::kLess || opcode == Opcode::kLessEqual) return fold_ordering(opcode, a, b);
  if (opcode == Opcode::kMin || opcode == Opcode::kMax || opcode == Opcode::kEqual)
    return fold_by_ordering(opcode, a, b);
  return kUnknownNumber;
}

}  // namespace

double Number::plain() const {
  if (!is_plain()) refuse("a value depends on the size of the batch");
  return value;
}

int64_t Number::integer() const {
  if (std::isnan(plain())) refuse("an integer has overflowed, or is undefined");
  if (plain() != std::trunc(value)) refuse("%g is not an integer", value);
  return static_cast<int64_t>(std::clamp(value, -0x1p61, 0x1p61));
}

double int64_as_double(int64_t integer) {
  const auto nearest = static_cast<double>(integer);
  return integer == INT64_MAX || integer == INT64_MIN ? nearest : avoid_int64_limits(nearest);
}

double avoid_int64_limits(double integer) { return std::abs(integer) == 0x1p63 ? std::nextafter(integer, 0) : integer; }

Number fold(Opcode opcode, Number a, Number b) {
  if (a.is_plain() && b.is_plain()) return {compute_in_f64(opcode, a.value, b.value, 0)};

  // Zero times any unit is a plain zero.
  const Number result = fold_symbolic(opcode, a, b);
  return result.unit != Unit::kUnknown && result.value == 0 ? Number{0} : result;
}

}  // namespace lazuli::onnx_import
