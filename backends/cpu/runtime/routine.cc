#include "lazuli/backends/cpu/runtime/routine.h"

#include <algorithm>

namespace lazuli::cpu {

std::vector<int> other_axes(const Kernel& kernel, std::initializer_list<int> taken) {
  std::vector<int> axes;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if (std::ranges::find(taken, axis) == taken.end()) axes.push_back(axis);
  }
  return axes;
}

int matmul_value(const Kernel& kernel) {
  const Formula& formula = kernel.formula;
  return static_cast<int>(std::ranges::find(formula, Opcode::kProduct, &Instruction::opcode) - formula.begin());
}

int choose_row_axis(const Kernel& kernel) {
  // Short rows are best read where they follow each other in memory. So the search starts next to the last axis, and
  // goes outwards to a longer axis only until it has one that is long enough.
  constexpr int64_t kLongEnough = 8;
  int chosen = kNoAxis;
  for (int axis = kernel.rank() - 2; axis >= 0 && typical_extent(kernel, chosen) < kLongEnough; --axis) {
    if (chosen == kNoAxis || typical_extent(kernel, axis) > typical_extent(kernel, chosen)) chosen = axis;
  }
  return chosen;
}

}  // namespace lazuli::cpu
