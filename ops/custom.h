// Operations of your own. They run on every back end, but a graph file cannot hold them. The compiler computes two
// nodes once if their inputs are the same and DeviceOperation::equals says that their operations are.
#pragma once

#include <memory>

#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/graph/gradient_rule.h"

namespace lazuli {

/// A node that `operation` computes. If `gradient` is empty, none flows through it.
TensorRef add_custom(std::shared_ptr<const DeviceOperation> operation, absl::Span<const Arg> inputs,
                     GradientRule gradient);

/// The `count` results of a node that `operation` computes. After an error none of them is valid.
std::vector<TensorRef> add_custom_tuple(std::shared_ptr<const TupleOperation> operation, absl::Span<const Arg> inputs,
                                        int count, GradientRule gradient);

/// A node for a formula whose output has the whole shape. Its gradients, of any order, are derived from the formula.
TensorRef add_formula(const std::shared_ptr<const FormulaOperation>& operation, absl::Span<const Arg> inputs);

}  // namespace lazuli
