// Elementwise operations on Values, with broadcasting. Each is constant-folded if all its operands are known, and adds
// nodes to the graph otherwise. Integers follow the rules of integers.h.
#pragma once

#include "lazuli/io/onnx/values/value.h"

namespace lazuli::onnx_import {

/// Takes kNeg, kAbs, kFloor, kRound, kSqrt, kExp, kLog, kSin, kCos, kTanh and kErf.
Value unary(Opcode opcode, const Value& x);
/// Takes kAdd, kSub, kMul, kDiv, kMin, kMax and kPow, and the comparisons kLess, kLessEqual and kEqual, which give
/// bools. The operands must have the same dtype.
Value binary(Opcode opcode, const Value& a, const Value& b);
Value binary(Opcode opcode, const Value& a, double b);

/// ONNX's Where.
Value selected(const Value& condition, const Value& then, const Value& otherwise);
Value logical_not(const Value& condition);

/// Converts x to `type`, but leaves floats of 16 bits with the precision of f32.
Value cast_to(const Value& x, Type type);
/// ONNX's Cast, which also rounds when it converts to or from a float of 16 bits.
Value cast_with_rounding(const Value& x, Type type);

/// The exact remainder of a / b. It has the sign of b if `follows_divisor`, as in Python, and else that of a, as in C.
Value remainder_of(const Value& a, const Value& b, bool follows_divisor);

}  // namespace lazuli::onnx_import
