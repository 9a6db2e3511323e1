#include "lazuli/ops/elementwise/formulas.h"

#include "lazuli/base/status.h"

namespace lazuli {
namespace {

class GivenFormula final : public FormulaOperation {
 public:
  GivenFormula(std::string name, Attributes attributes, int arity, DType result, FormulaBody body)
      : FormulaOperation(std::move(name), std::move(attributes), arity), result_(result), body_(std::move(body)) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_RETURN_IF_ERROR(expect_count(inputs, arity()));
    LZ_ASSIGN_OR_RETURN(const Shape shape, broadcast_shape(inputs));
    return TensorType{result_, shape};
  }

  Scalar formula(const Point& point) const override { return body_(point); }

 private:
  DType result_;
  FormulaBody body_;
};

}  // namespace

std::shared_ptr<const FormulaOperation> make_formula(std::string name, Attributes attributes, int arity, DType result,
                                                     FormulaBody body) {
  return std::make_shared<GivenFormula>(std::move(name), std::move(attributes), arity, result, std::move(body));
}

TensorRef add_detached(std::string name, Attributes attributes, DType result, absl::Span<const Arg> inputs,
                       FormulaBody body) {
  const auto arity = static_cast<int>(inputs.size());
  const auto formula = make_formula(std::move(name), std::move(attributes), arity, result, std::move(body));
  return add_elementwise({.primitive = formula}, inputs);
}

TensorRef truncated(const TensorRef& x) {
  return add_detached("Truncated", {}, DType::kI32, {x},
                      [](const Point& point) { return cast(point[0], DType::kI32); });
}

}  // namespace lazuli
