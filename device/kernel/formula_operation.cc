#include "lazuli/device/kernel/formula_operation.h"

#include <vector>

#include <stdexcept>
#include "lazuli/base/format.h"
#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {

Scalar Point::operator[](int input) const {
  if (input >= 0 && input < std::ssize(inputs)) return inputs[input];
  throw std::out_of_range(formatted("a formula of %d inputs has no input %d", inputs.size(), input));
}

absl::StatusOr<TensorType> FormulaOperation::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_count(inputs, arity_));
  LZ_RETURN_IF_ERROR(expect_floats(inputs));
  if (row_axis_) {
    LZ_RETURN_IF_ERROR(resolve_axis(*row_axis_, inputs[0].shape()).status());
    for (const Operand& input : inputs) LZ_RETURN_IF_ERROR(expect_shape("every input", input, inputs[0].shape()));
  }
  LZ_ASSIGN_OR_RETURN(const Shape shape, broadcast_shape(inputs));
  return TensorType{inputs.empty() ? DType::kF32 : inputs[0].type.dtype, shape};
}

void FormulaOperation::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  const Shape& domain = row_axis_ ? inputs[0].shape() : output.shape();
  const int axis = row_axis_ ? from_front(*row_axis_, domain) : Recorder::kNoRow;
  const auto view = [&](Operand operand) {
    if (row_axis_ && operand.shape().rank() < domain.rank()) operand.type.shape = with_axis(operand.shape(), axis, 1);
    return broadcast_view(operand, domain);
  };
  std::vector<View> views;
  for (const Operand& input : inputs) views.push_back(view(input));
  views.push_back({.strides = Sizes(domain.rank(), 0)});
  if (row_axis_) views.back().strides[axis] = 1;

  const auto body = [&](std::span<const Scalar> loads) { return formula({loads.first(inputs.size()), loads.back()}); };
  recorder.map(domain, views, view(output), body, axis);
}

bool FormulaOperation::mixes_samples(Operands inputs) const {
  return row_axis_ && inputs[0].shape().batched() && from_front(*row_axis_, inputs[0].shape()) == 0;
}

}  // namespace lazuli
