// Elementwise work on values. It is done at once if all operands are known, and else becomes nodes.
#pragma once

#include "lazuli/io/onnx/values/value.h"

namespace lazuli::onnx_import {

/// kNeg, kAbs, kFloor or kRound, or from kSqrt to kErf.
Value computed(Opcode opcode, const Value& x);
/// From kAdd to kEqual, on operands of one type. Comparisons give bools.
Value computed(Opcode opcode, const Value& a, const Value& b);
Value computed(Opcode opcode, const Value& a, double b);

Value chosen(const Value& condition, const Value& then, const Value& otherwise);
Value negated(const Value& condition);
/// It does not round to 16 bits.
Value cast_to(const Value& x, Type type);
/// ONNX's Cast, which does.
Value cast_and_rounded(const Value& x, Type type);
/// The exact remainder, with the sign of a, or if `follows_divisor` with that of b.
Value remainder_of(const Value& a, const Value& b, bool follows_divisor);

}  // namespace lazuli::onnx_import
