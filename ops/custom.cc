#include "lazuli/ops/custom.h"

#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/formula_gradient.h"

namespace lazuli {
namespace {

Operation custom_operation(std::shared_ptr<const DeviceOperation> primitive, GradientRule gradient) {
  return {.primitive = std::move(primitive), .gradient = std::move(gradient), .is_custom = true};
}

}  // namespace

TensorRef add_custom(std::shared_ptr<const DeviceOperation> operation, absl::Span<const Arg> inputs,
                     GradientRule gradient) {
  if (auto tuple = std::dynamic_pointer_cast<const TupleOperation>(operation)) {
    return add_custom_tuple(std::move(tuple), inputs, /*count=*/1, std::move(gradient))[0];
  }
  return add_node(custom_operation(std::move(operation), std::move(gradient)), inputs);
}

std::vector<TensorRef> add_custom_tuple(std::shared_ptr<const TupleOperation> operation, absl::Span<const Arg> inputs,
                                        int count, GradientRule gradient) {
  return add_tuple(custom_operation(std::move(operation), std::move(gradient)), inputs, count);
}

TensorRef add_formula(const std::shared_ptr<const FormulaOperation>& operation, absl::Span<const Arg> inputs) {
  return add_custom(operation, inputs, formula_gradient(operation));
}

}  // namespace lazuli
