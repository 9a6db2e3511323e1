// Nodes for formulas that only the library uses, in gradient rules and decompositions.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/operation.h"

namespace lazuli {

using FormulaBody = std::function<Scalar(const Point& point)>;

/// Makes an elementwise operation from `body`. Its inputs broadcast, and may be of any types. CSE takes two such
/// operations for equal if their names and attributes are. So the name must belong to this `body` alone, and the
/// attributes must hold everything that it has captured.
std::shared_ptr<const FormulaOperation> make_formula(std::string name, Attributes attributes, int arity, DType result,
                                                     FormulaBody body);

/// A node for such a formula. No gradient flows through it.
TensorRef add_detached(std::string name, Attributes attributes, DType result, absl::Span<const Arg> inputs,
                       FormulaBody body);

/// Casts to i32 without the check of the range that `cast` makes, for floats that are known to fit.
TensorRef truncated(const TensorRef& x);

}  // namespace lazuli
