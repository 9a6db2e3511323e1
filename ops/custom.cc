#include "lazuli/ops/custom.h"

#include <utility>
#include <vector>

#include "lazuli/base/format.h"
#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/ops/builtin.h"
#include "lazuli/ops/reduction/reduce.h"
#include "lazuli/ops/shape/broadcast.h"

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

  std::vector<View> views;
  for (const Arg& input : inputs) views.push_back({.dtype = input.tensor().dtype()});
  views.emplace_back();  // The column.
  Kernel kernel = {.outputs = {{.dtype = result}}};
  write_formula(kernel, views, [&](std::span<const Scalar> loads) {
    return gradient.formula({loads.first(inputs.size()), loads.back()});
  });
  const Instruction& value = kernel.formula[kernel.results[0]];
  return value.opcode == Opcode::kConstant && value.constant == 0;
}

using AddFormula = TensorRef (*)(const std::shared_ptr<const FormulaOperation>&, absl::Span<const Arg>);

/// `add` makes the gradient's node, which is a user's own if `operation` is.
GradientRule derived_gradient(const std::shared_ptr<const FormulaOperation>& operation, AddFormula add) {
  return [operation, add](const Backward& backward) {
    std::vector<Arg> arguments(backward.inputs.begin(), backward.inputs.end());
    arguments.emplace_back(backward.gradient);
    const auto gradient = std::make_shared<FormulaBackward>(operation, backward.which);
    // Zeros would go on through the slopes before this input, and become NaN where one is infinite.
    if (is_always_zero(*gradient, arguments, backward.input().dtype())) return TensorRef();

    const TensorRef shares = add(gradient, arguments);
    const std::optional<int64_t> row_axis = operation->row_axis();
    const Shape shape = backward.input().shape();
    return row_axis && shape.rank() < shares.shape().rank() ? sum(shares, {*row_axis}) : sum_to(shares, shape);
  };
}

}  // namespace

TensorRef add_custom(std::shared_ptr<const DeviceOperation> operation, absl::Span<const Arg> inputs,
                     GradientRule gradient) {
  return add_node({.lowered = std::move(operation), .gradient = std::move(gradient), .is_custom = true}, inputs);
}

TensorRef add_formula(const std::shared_ptr<const FormulaOperation>& operation, absl::Span<const Arg> inputs) {
  return add_custom(operation, inputs, derived_gradient(operation, add_formula));
}

TensorRef add_builtin(std::shared_ptr<const DeviceOperation> operation, absl::Span<const Arg> inputs,
                      GradientRule gradient) {
  return add_node({.lowered = std::move(operation), .gradient = std::move(gradient)}, inputs);
}

TensorRef add_builtin_formula(const std::shared_ptr<const FormulaOperation>& operation, absl::Span<const Arg> inputs) {
  return add_builtin(operation, inputs, formula_gradient(operation));
}

GradientRule formula_gradient(const std::shared_ptr<const FormulaOperation>& operation) {
  return derived_gradient(operation, add_builtin_formula);
}

}  // namespace lazuli
