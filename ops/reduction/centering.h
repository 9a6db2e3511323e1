// Subtracting a mean without the error of rounding it. If the values have a large offset, that error can exceed their
// spread.
#pragma once

#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// Inputs: x, its rough mean, and the error of that mean. Gives (x - rough mean) - error.
class Centered final : public FormulaOperation {
 public:
  Centered() : FormulaOperation("Centered", Attributes(), 3) {}
  Scalar formula(const Point& point) const override;
};

/// Computes (x - rough_mean) - error, where `error` is the exact mean minus `rough_mean`. In exact arithmetic the error
/// is 0, so it gets no gradient.
TensorRef centered(const TensorRef& x, const TensorRef& rough_mean, const TensorRef& error);

}  // namespace lazuli
