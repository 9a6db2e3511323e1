#include "lazuli/device/kernel/view.h"

#include <utility>

#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {

View strided_view(const Operand& operand, Sizes strides, int64_t offset) {
  return {operand.tensor, operand.type.dtype, offset, std::move(strides), operand.accumulate};
}

View dense_view(const Operand& operand, int64_t offset) {
  return strided_view(operand, dense_strides(operand.shape()), offset);
}

View broadcast_view(const Operand& operand, const Shape& domain) {
  View view = dense_view(operand);
  for (int axis = 0; axis < operand.shape().rank(); ++axis) {
    if (operand.shape()[axis] == 1) view.strides[axis] = 0;
  }
  view.strides.insert(view.strides.begin(), domain.rank() - operand.shape().rank(), 0);
  return view;
}

}  // namespace lazuli
