#include "lazuli/io/onnx/values/number.h"

#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/io/onnx/values/refusal.h"

namespace lazuli::onnx_import {
namespace {

/// An order between multiples of the batch size holds for every batch if it does for the least and the largest.
Number fold_order(Opcode opcode, Number a, Number b) {
  if (a.unit > Unit::kBatchSize || b.unit > Unit::kBatchSize) return kUnknownNumber;
  const auto at = [&](double batch) {
    return compute_in_f64(opcode, a.value * (a.is_plain() ? 1 : batch), b.value * (b.is_plain() ? 1 : batch), 0);
  };
  return at(1) == at(INT32_MAX) ? Number{at(1)} : kUnknownNumber;
}

Number fold_with_batch(Opcode opcode, Number a, Number b) {
  const double value = compute_in_f64(opcode, a.value, b.value, 0);
  const Number at_most = fold_order(Opcode::kLessEqual, a, b);
  const Number at_least = fold_order(Opcode::kLessEqual, b, a);
  switch (opcode) {
    case Opcode::kAdd:
    case Opcode::kSub:
      return a.unit == b.unit || b == Number{0} ? Number{value, a.unit} : kUnknownNumber;
    case Opcode::kMul:
      return a.is_plain() || b.is_plain() ? Number{value, std::max(a.unit, b.unit)} : kUnknownNumber;
    case Opcode::kDiv:
      if (a.unit == Unit::kBatchSize && b.unit == Unit::kBatchSize) return {value};
      return b.is_plain() && value == std::trunc(value) ? Number{value, a.unit} : kUnknownNumber;
    case Opcode::kMin:
    case Opcode::kMax:
      if (at_most != Number{1} && at_least != Number{1}) return kUnknownNumber;
      return (at_most == Number{1}) == (opcode == Opcode::kMin) ? a : b;
    case Opcode::kLess:
    case Opcode::kLessEqual:
      return fold_order(opcode, a, b);
    case Opcode::kEqual:
      if (at_most == Number{0} || at_least == Number{0}) return {0};
      return at_most == at_least ? at_most : kUnknownNumber;
    default:
      return kUnknownNumber;
  }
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

double avoid_int64_limits(double integer) { return std::abs(integer) == 0x1p63 ? std::nextafter(integer, 0) : integer; }

double int64_as_double(int64_t integer) {
  const auto nearest = static_cast<double>(integer);
  return integer == INT64_MAX || integer == INT64_MIN ? nearest : avoid_int64_limits(nearest);
}

Number fold(Opcode opcode, Number a, Number b) {
  if (a.is_plain() && b.is_plain()) return {compute_in_f64(opcode, a.value, b.value, 0)};
  const Number result = fold_with_batch(opcode, a, b);
  return result.unit != Unit::kUnknown && result.value == 0 ? Number{0} : result;
}

}  // namespace lazuli::onnx_import
