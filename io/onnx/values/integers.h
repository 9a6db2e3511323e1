// Arithmetic on integers. The graph has only i32, and computes only with floats, so integers are computed in f64, which
// holds them exactly below 2^53. Those of up to 32 bits wrap as their type does.
//
// A result that f64 cannot hold is lost: it becomes NaN. That passes through further arithmetic, and is an error only
// where the integer is needed. Constants and casts from 2^53 on are kept, but only their sign and rough size are
// trusted.
//
// Where ONNX defines no result, any integer is right. Models compute such integers and then clip or mask them.
#pragma once

#include "lazuli/io/onnx/values/value.h"

namespace lazuli::onnx_import {

/// Stands for an undefined integer. It is too large for an output or an index, leaves room for exact arithmetic, and
/// keeps its sign in a cast to int32.
inline constexpr double kUndefinedInteger = 0x1p40 + 0x1p30;

/// Any opcode that `computed` takes but a comparison, for known integers of `type`.
Number fold_integers(Opcode opcode, Type type, Number a, Number b = {});
/// A known number as an integer of `type`. One from a float is cut towards zero.
Number as_integer(Number x, Type type, bool is_from_float);

/// Whether two integers are so large and so close that f64 cannot tell their order. The ends of int64 are exact.
bool is_order_ambiguous(double a, double b);
TensorRef is_order_ambiguous(const TensorRef& a, const TensorRef& b);
/// `result` of a division or a remainder, made undefined where the divisor is 0.
Value undefined_if_divisor_is_zero(const Value& result, const Value& divisor);

/// x in f64, for arithmetic. A constant from 2^53 on is not exact, and so is lost.
TensorRef exact_operand(const Value& x);
/// Whole numbers in f64 as integers of `type`.
Value integers_from(const TensorRef& whole, Type type);
/// The same for sums. `size` has the sums of their terms' absolute values, which show whether all steps were exact.
Value integers_from_sums(const TensorRef& sums, const TensorRef& size, Type type);

/// kAdd, kSub, kMul, kDiv or kPow, in the graph.
Value integer_arithmetic(Opcode opcode, const Value& a, const Value& b);
/// A cast of any value to integers of `type`, in the graph.
Value cast_to_integers(const Value& x, Type type);

/// These three have no gradient.
TensorRef rounded(const TensorRef& x);
TensorRef floored(const TensorRef& x);
TensorRef truncated(const TensorRef& x);

}  // namespace lazuli::onnx_import
