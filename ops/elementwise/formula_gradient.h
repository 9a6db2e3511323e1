// Gradients, of any order, that are derived from an operation's formula.
#pragma once

#include <memory>

#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/operation.h"

namespace lazuli {

/// Derives a gradient rule by differentiating the operation's formula symbolically. The formula's output must have a
/// value at every point, and not just one for each row.
GradientRule formula_gradient(const std::shared_ptr<const FormulaOperation>& operation);

/// Adds a node as add_builtin does, with formula_gradient(operation) as its gradient rule.
TensorRef add_builtin_formula(const std::shared_ptr<const FormulaOperation>& operation, absl::Span<const Arg> inputs);

}  // namespace lazuli
