// Elementwise work on values. It is done at once if all operands are known, and else becomes nodes.
#pragma once

#include "lazuli/io/onnx/values/value.h"

namespace lazuli::onnx_import {

/// kNeg, kAbs, kFloor, kRound or kSqrt.
Value computed(Opcode opcode, const Value& x);
/// From kAdd to kEqual, on operands of one type. Comparisons give bools.
Value computed(Opcode opcode, const Value& a, const Value& b);
Value computed(Opcode opcode, const Value& a, double b);

Value chosen(const Value& condition, const Value& then, const Value& otherwise);
Value negated(const Value& condition);
Value cast_to(const Value& x, Type type);

}  // namespace lazuli::onnx_import
