// Nodes for formulas that only the library uses, in gradient rules and decompositions.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/operation.h"

namespace lazuli {

using FormulaBody = std::function<Scalar(const Point& point)>;

/// A formula of inputs of any types, which broadcast. Two with the same name and attributes count as equal, so the name
/// belongs to this `body` alone, and the attributes hold all that it has captured.
std::shared_ptr<const FormulaOperation> make_formula(std::string name, Attributes attributes, int arity, DType result,
                                                     FormulaBody body);

/// A node for such a formula. No gradient flows through it.
TensorRef add_detached(std::string name, Attributes attributes, DType result, absl::Span<const Arg> inputs,
                       FormulaBody body);

/// A cast to i32 without its check, for floats that are known to fit.
TensorRef truncated(const TensorRef& x);

}  // namespace lazuli
