// Gradients, of any order, that are derived from an operation's formula.
#pragma once

#include <memory>

#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/operation.h"

namespace lazuli {

/// The gradient rule of a formula whose output has the whole shape.
GradientRule formula_gradient(const std::shared_ptr<const FormulaOperation>& operation);

/// add_builtin with that rule.
TensorRef add_builtin_formula(const std::shared_ptr<const FormulaOperation>& operation, absl::Span<const Arg> inputs);

}  // namespace lazuli
