// What gradient rules are written with, beside the public operations.
#pragma once

#include <memory>

#include "lazuli/device/formula_operation.h"
#include "lazuli/graph/operation.h"

namespace lazuli {

/// A node that only the compiler adds.
inline TensorRef add_internal(std::shared_ptr<const DeviceOperation> operation, absl::Span<const Arg> inputs,
                              GradientRule gradient) {
  return add_node({.lowered = std::move(operation), .gradient = std::move(gradient)}, inputs);
}

/// An internal node for a formula whose output has the whole shape. Its gradients, of any order, are derived from the
/// formula.
TensorRef add_formula(const std::shared_ptr<const FormulaOperation>& operation, absl::Span<const Arg> inputs);

/// `x` repeated to fill `shape`.
TensorRef broadcast_to(const TensorRef& x, const Shape& shape);
/// The reverse: `x` summed over the axes along which a tensor of `shape` was broadcast to it.
TensorRef sum_to(const TensorRef& x, const Shape& shape);

/// `x` with zeros around it along `axis`, which gets `size` and has x from `start`.
TensorRef pad_axis(const TensorRef& x, int axis, int64_t start, int64_t size);

}  // namespace lazuli
