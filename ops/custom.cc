#include "lazuli/ops/custom.h"

#include <utility>
#include <vector>

#include "lazuli/device/format.h"
#include "lazuli/ops/gradients.h"
#include "lazuli/ops/reduce.h"

namespace lazuli {
namespace {

/// Inputs: those of `forward`, then the gradient of its output. Gives input `which`'s share at each point.
class FormulaBackward final : public FormulaOperation {
 public:
  FormulaBackward(std::shared_ptr<const FormulaOperation> forward, int which)
      : FormulaOperation("FormulaBackward", formatted("%s, input=%d", forward->to_string(), which),
                         forward->arity() + 1, forward->row_axis()),
        forward_(std::move(forward)),
        which_(which) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return TensorType{inputs[which_].type.dtype, inputs.back().shape()};
  }

  Scalar formula(const Point& point) const override {
    const Scalar output = forward_->formula({point.inputs.first(forward_->arity()), point.column});
    return differentiate(output, point[which_], point.inputs.back());
  }

 private:
  std::shared_ptr<const FormulaOperation> forward_;
  int which_;
};

}  // namespace

TensorRef add_custom(std::shared_ptr<const DeviceOperation> operation, absl::Span<const Arg> inputs,
                     GradientRule gradient) {
  return add_node({.lowered = std::move(operation), .gradient = std::move(gradient)}, inputs);
}

TensorRef add_formula(const std::shared_ptr<const FormulaOperation>& operation, absl::Span<const Arg> inputs) {
  return add_custom(operation, inputs, formula_gradient(operation));
}

GradientRule formula_gradient(const std::shared_ptr<const FormulaOperation>& operation) {
  return [operation](const Backward& backward) {
    std::vector<Arg> arguments(backward.inputs.begin(), backward.inputs.end());
    arguments.emplace_back(backward.gradient);
    const TensorRef shares = add_formula(std::make_shared<FormulaBackward>(operation, backward.which), arguments);
    const std::optional<int64_t> row_axis = operation->row_axis();
    const Shape shape = backward.input().shape();
    return row_axis && shape.rank() < shares.shape().rank() ? sum(shares, {*row_axis}) : sum_to(shares, shape);
  };
}

}  // namespace lazuli
