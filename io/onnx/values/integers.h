// ONNX's integer arithmetic. It is exact, and wraps around as the type does. For the types that the graph lacks, each
// result is wrapped in a larger one. A uint64 is held in an i64, so one from 2^63 on fails the run.
#pragma once

#include <optional>

#include "lazuli/graph/graph.h"
#include "lazuli/io/onnx/values/number.h"
#include "lazuli/io/onnx/values/type.h"

namespace lazuli::onnx_import {

/// What to do about an integer that ONNX leaves undefined, such as NaN cast to int64.
enum class Undefined : uint8_t {
  kFailsRun,
  /// The model clips or masks it, so any value will do.
  kIsMasked,
};

// On known numbers. Where these have no result, the graph has to compute it, or to fail.

/// Takes any opcode that unary() or binary() takes for integers.
std::optional<Number> fold_integers(Opcode opcode, Type type, const Number& a, const Number& b = {});
/// Casts an integer to `type`.
std::optional<Number> wrapped(const Number& x, Type type);
/// Casts a float to integers of `type`, towards zero.
std::optional<Number> truncated(const Number& x, Type type, Undefined undefined);

// The same casts in the graph.

TensorRef wrapped(const TensorRef& x, Type type);
TensorRef truncated(const TensorRef& x, Type type, Undefined undefined);

/// The input `x`, behind a check if its type in the graph holds integers that `type` does not.
TensorRef checked_input(const TensorRef& x, Type type);

}  // namespace lazuli::onnx_import
