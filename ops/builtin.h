// Nodes for the library's own DeviceOperations that have no name in graph files. Unlike those of custom.h, two of them
// are merged if their classes, settings and inputs are the same.
#pragma once

#include <memory>

#include "lazuli/graph/operation.h"
#include "lazuli/ops/custom.h"

namespace lazuli {

/// As add_custom.
TensorRef add_builtin(std::shared_ptr<const DeviceOperation> operation, absl::Span<const Arg> inputs,
                      GradientRule gradient);

/// As add_formula.
TensorRef add_builtin_formula(const std::shared_ptr<const FormulaOperation>& operation, absl::Span<const Arg> inputs);

}  // namespace lazuli
