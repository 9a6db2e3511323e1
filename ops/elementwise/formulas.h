// Internal nodes that rewrite rules are written with, beside the public operations.
#pragma once

#include <functional>
#include <string>

#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/operation.h"

namespace lazuli {

/// A formula of inputs of any types, which broadcast. `settings` spells out all that `formula` has captured.
std::shared_ptr<const FormulaOperation> make_formula(std::string name, std::string settings, int arity, DType result,
                                                     std::function<Scalar(const Point&)> formula);

/// A node for such a formula. No gradient flows through it.
TensorRef add_detached(std::string name, std::string settings, DType result, absl::Span<const Arg> inputs,
                       std::function<Scalar(const Point&)> formula);

/// A cast to i32 without its check, for floats that are known to fit.
TensorRef truncated(const TensorRef& x);

/// An i32 tensor that holds 0, 1, 2 and so on, in row-major order.
TensorRef positions(const Graph& graph, const Shape& shape);

/// `x`, but a run fails at a batch size that `check` refuses. `settings` spells out all that it has captured.
TensorRef with_batch_check(const TensorRef& x, std::string settings, std::function<absl::Status(int64_t batch)> check);

}  // namespace lazuli
