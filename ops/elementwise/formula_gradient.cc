#include "lazuli/ops/elementwise/formula_gradient.h"

#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli {
namespace {

/// Inputs: those of `forward`, then the gradient of its output. Gives the gradient of input `which` at each point of
/// the output, before any sum over broadcast axes. It is a formula itself, and so can be differentiated again.
class FormulaBackward final : public FormulaOperation {
 public:
  FormulaBackward(std::shared_ptr<const FormulaOperation> forward, int which)
      : FormulaOperation("FormulaBackward", Attributes{{"", forward->to_string()}, {"input", which}},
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

  /// The attributes only describe `forward`, which has to be compared itself.
  bool equals(const DeviceOperation& other) const override {
    const auto* const backward = dynamic_cast<const FormulaBackward*>(&other);
    return backward != nullptr && backward->which_ == which_ && backward->forward_->equals(*forward_);
  }

  /// How often the original formula has been differentiated.
  int order() const {
    const auto* const earlier = dynamic_cast<const FormulaBackward*>(forward_.get());
    return earlier == nullptr ? 1 : earlier->order() + 1;
  }

 private:
  std::shared_ptr<const FormulaOperation> forward_;
  int which_;
};

/// Whether the formula of a gradient is known to be 0 whatever its inputs, as for an input that is not read or only
/// compared.
bool is_always_zero(const FormulaBackward& gradient, std::span<const Arg> inputs, DType result) {
  // Each order multiplies the size of the formula and the number of nodes, so looking further would take too long.
  constexpr int kMaxExaminedOrder = 2;
  if (gradient.order() > kMaxExaminedOrder) return false;

  // Write the formula into a scratch kernel, which simplifies it, and see whether only the constant 0 is left.
  std::vector<View> views;
  for (const Arg& input : inputs) views.push_back({.dtype = input.tensor().dtype()});
  views.emplace_back();  // The last view stands for Point::column.
  Kernel kernel = {.outputs = {{.dtype = result}}};
  write_formula(kernel, views, [&](std::span<const Scalar> loads) {
    return gradient.formula({loads.first(inputs.size()), loads.back()});
  });

  const Instruction& value = kernel.formula[kernel.results[0]];
  return value.opcode == Opcode::kConstant && value.constant == 0;
}

}  // namespace

GradientRule formula_gradient(const std::shared_ptr<const FormulaOperation>& operation) {
  return [operation](const Backward& backward) {
    std::vector<Arg> arguments(backward.inputs.begin(), backward.inputs.end());
    arguments.emplace_back(backward.gradient);
    const auto gradient = std::make_shared<FormulaBackward>(operation, backward.which);

    // Return no gradient instead of a tensor of zeros. Zeros would be multiplied by the derivatives of the nodes before
    // this input, and become NaN where one of those is infinite.
    if (is_always_zero(*gradient, arguments, backward.input().dtype())) return TensorRef();

    // This has a value at each point of the output. An input that was broadcast gets the sum over its copies.
    const TensorRef pointwise = add_builtin_formula(gradient, arguments);
    const Shape input = backward.input().shape();
    const std::optional<int64_t> row_axis = operation->row_axis();
    const bool has_one_value_a_row = row_axis && input.rank() < pointwise.shape().rank();
    if (!has_one_value_a_row) return sum_to(pointwise, input);

    // This input lacks the row axis, which need not be the leading axis that broadcasting would add. So the axis is
    // inserted with size 1 for the sum, and removed again afterwards.
    const Shape with_row_axis = with_axis(input, from_front(*row_axis, pointwise.shape()), 1);
    return reshape(sum_to(pointwise, with_row_axis), input);
  };
}

TensorRef add_builtin_formula(const std::shared_ptr<const FormulaOperation>& operation, absl::Span<const Arg> inputs) {
  return add_builtin(operation, inputs, formula_gradient(operation));
}

}  // namespace lazuli
