// The operations behind compare.h, for passes that look for them.
#pragma once

#include <string_view>

#include "lazuli/device/kernel/formula_operation.h"

namespace lazuli {

/// Inputs: a, b.
class Compare final : public FormulaOperation {
 public:
  using Relation = Scalar (*)(Scalar a, Scalar b);

  Compare(const char* name, Relation relation);

  /// The name of its builder.
  std::string_view kind() const { return kind_; }
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  Scalar formula(const Point& point) const override { return relation_(point[0], point[1]); }

 private:
  std::string_view kind_;
  Relation relation_;
};

/// Inputs: the condition, and the two choices.
class Where final : public FormulaOperation {
 public:
  Where() : FormulaOperation("Where", Attributes(), 3) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  Scalar formula(const Point& point) const override { return where(point[0], point[1], point[2]); }
};

}  // namespace lazuli
