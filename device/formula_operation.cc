#include "lazuli/device/formula_operation.h"

#include <vector>

#include "lazuli/device/recorder.h"
#include "lazuli/device/shape_rules.h"
#include "lazuli/device/status.h"

namespace lazuli {

absl::StatusOr<TensorType> FormulaOperation::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, absl::InlinedVector<DType, 8>(arity_, DType::kF32)));
  Shape shape;
  if (row_axis_) {
    shape = inputs[0].shape();
    LZ_RETURN_IF_ERROR(resolve_axis(*row_axis_, shape).status());
    for (const Operand& input : inputs) LZ_RETURN_IF_ERROR(expect_shape("every input", input, shape));
  } else {
    for (const Operand& input : inputs) {
      LZ_ASSIGN_OR_RETURN(shape, shape.rank() == 0 ? input.shape() : broadcast(shape, input.shape()));
    }
  }
  return TensorType{DType::kF32, shape};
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

std::optional<double> FormulaOperation::fold(std::span<const double> inputs) const {
  // The formula is written over loads first, because one that differentiates must be able to tell its inputs apart.
  Formula general;
  std::vector<Scalar> loads;
  loads.reserve(arity_);
  for (int input = 0; input < arity_; ++input) loads.emplace_back(general, general.add_load(input, DType::kF32));
  const int result = formula({loads, 0}).value_in(general);

  Formula folded;
  std::vector<int> renamed;
  for (const Instruction& instruction : general) {
    renamed.push_back(instruction.opcode == Opcode::kLoad ? folded.add_constant(inputs[instruction.input])
                                                          : folded.add_renamed(instruction, renamed));
  }
  const Instruction& value = folded[renamed[result]];
  return value.opcode == Opcode::kConstant ? std::optional(value.constant) : std::nullopt;
}

}  // namespace lazuli
