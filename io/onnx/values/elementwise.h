// Elementwise work on values. It is done at once if all operands are known, and else becomes nodes.
#pragma once

#include "lazuli/io/onnx/values/value.h"

namespace lazuli::onnx_import {

/// kNeg, kAbs, kFloor or kRound, or from kSqrt to kErf.
Value unary(Opcode opcode, const Value& x);
/// From kAdd to kEqual, on operands of one type. Comparisons give bools.
Value binary(Opcode opcode, const Value& a, const Value& b);
Value binary(Opcode opcode, const Value& a, double b);

Value selected(const Value& condition, const Value& then, const Value& otherwise);
Value logical_not(const Value& condition);
/// It does not round to 16 bits.
Value cast_to(const Value& x, Type type);
/// ONNX's Cast, which does.
Value cast_with_rounding(const Value& x, Type type);
/// The exact remainder, with the sign of a, or if `follows_divisor` with that of b.
Value remainder_of(const Value& a, const Value& b, bool follows_divisor);

}  // namespace lazuli::onnx_import
