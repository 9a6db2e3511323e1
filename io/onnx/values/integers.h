// ONNX's integer arithmetic, emulated in floats.
//
// The graph's only integer type is i32, and it does arithmetic only on floats. So integers are computed in f64, which
// holds them exactly below 2^53. Types of up to 32 bits then wrap around as they should. Four terms are used here:
//
//   wide       An integer tensor that the graph holds in f64, because it may not fit in i32.
//   inexact    An integer of magnitude 2^53 or more. Constants and casts may give one, but only its sign and its rough
//              size can be trusted.
//   poison     A result that f64 cannot hold exactly, represented by NaN. As in LLVM, it propagates through further
//              arithmetic, and is an error only where it is needed, such as in an output or an index.
//   undefined  A result that ONNX leaves open, such as x / 0, so that any integer is right. Models do compute such
//              integers and then clip or mask them, so they must not be poison.
#pragma once

#include <cmath>

#include "lazuli/io/onnx/values/value.h"

namespace lazuli::onnx_import {

/// Below this, f64 holds every integer.
inline constexpr double kExactLimit = 0x1p53;

inline bool is_inexact(double integer) { return std::abs(integer) >= kExactLimit; }

/// Stands for an undefined integer. It is too large for an output or an index, leaves room for exact arithmetic, and
/// keeps its sign when it is cast to int32.
inline constexpr double kUndefinedInteger = 0x1p40 + 0x1p30;

/// Whether two integers are so large and so close that rounding may have changed their order. INT64_MIN and INT64_MAX
/// are represented exactly, so each can be compared with itself.
bool is_order_ambiguous(double a, double b);
TensorRef is_order_ambiguous(const TensorRef& a, const TensorRef& b);

// On known numbers.

/// Constant-folds integers of `type`, for any opcode that unary() or binary() takes, except the comparisons.
Number fold_integers(Opcode opcode, Type type, Number a, Number b = {});
/// Casts a number to an integer of `type`. A float is truncated towards zero.
Number as_integer(Number x, Type type, bool is_from_float);

// In the graph.

/// Returns x in f64, ready for arithmetic. An inexact element becomes poison.
TensorRef exact_operand(const Value& x);
/// Turns whole numbers in f64, the result of some arithmetic, into integers of `type`: they wrap around, or become
/// poison if they are inexact.
Value integers_from(const TensorRef& whole, Type type);
/// The same for sums. `magnitudes` holds the sums of the terms' absolute values. If that is exact, so was every partial
/// sum, in whatever order the device added the terms.
Value integers_from_sums(const TensorRef& sums, const TensorRef& magnitudes, Type type);

/// Takes kAdd, kSub, kMul, kDiv and kPow.
Value integer_arithmetic(Opcode opcode, const Value& a, const Value& b);
/// Returns `result`, a quotient or a remainder, with kUndefinedInteger wherever the divisor is 0.
Value undefined_if_divisor_is_zero(const Value& result, const Value& divisor);
/// Casts a value of any type to integers of `type`.
Value cast_to_integers(const Value& x, Type type);

/// These round floats to whole numbers: to the nearest with ties to even, down, and towards zero. They pass no
/// gradient.
TensorRef rounded(const TensorRef& x);
TensorRef floored(const TensorRef& x);
TensorRef truncated(const TensorRef& x);

}  // namespace lazuli::onnx_import
