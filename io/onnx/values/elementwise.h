// Elementwise operations on Values, with broadcasting. Each is constant-folded if all its operands are known, and adds
// nodes to the graph otherwise. Integers follow the rules of integers.h.
#pragma once

#include <concepts>

#include "lazuli/io/onnx/values/integers.h"
#include "lazuli/io/onnx/values/value.h"

namespace lazuli::onnx_import {

/// Takes kNeg, kAbs, kFloor, kRound, kSqrt, kExp, kLog, kSin, kCos, kTanh and kErf.
Value unary(Opcode opcode, const Value& x);
Value rounded_up(const Value& x);

/// Takes kAdd, kSub, kMul, kDiv, kRemainder, kMin and kMax, kPow for floats, and the comparisons kLess, kLessEqual and
/// kEqual, which give bools. The operands must have the same dtype.
Value binary(Opcode opcode, const Value& a, const Value& b);
Value binary(Opcode opcode, const Value& a, const Number& b);

// These are templates so that they do not compete for tensors, which convert to Values.
Value operator+(const std::same_as<Value> auto& a, const auto& b) { return binary(Opcode::kAdd, a, b); }
Value operator-(const std::same_as<Value> auto& a, const auto& b) { return binary(Opcode::kSub, a, b); }
Value operator*(const std::same_as<Value> auto& a, const auto& b) { return binary(Opcode::kMul, a, b); }
Value operator/(const std::same_as<Value> auto& a, const auto& b) { return binary(Opcode::kDiv, a, b); }

Value clamped(const Value& x, const Number& low, const Number& high);

/// ONNX's Where.
Value selected(const Value& condition, const Value& then, const Value& otherwise);
Value logical_not(const Value& condition);

/// Converts x to `type`, but leaves floats of 16 bits with the precision of f32.
Value cast_to(const Value& x, Type type, Undefined undefined = Undefined::kFailsRun);
/// ONNX's Cast, which also rounds when it converts to or from a float of 16 bits.
Value cast_with_rounding(const Value& x, Type type, Undefined undefined);

/// The exact remainder of a / b with the sign of b, as in Python.
Value floored_remainder(const Value& a, const Value& b);

}  // namespace lazuli::onnx_import
