#include "lazuli/backends/cpu/routine.h"

#include <algorithm>

#include "lazuli/backends/cpu/winograd_form.h"

namespace lazuli::cpu {

Strides::Strides(const Kernel& kernel) {
  for (const auto* views : {&kernel.inputs, &kernel.outputs}) {
    for (const View& view : *views) std::ranges::copy(view.strides, table_.emplace_back().begin());
  }
}

std::vector<int> other_axes(const Kernel& kernel, std::initializer_list<int> taken) {
  std::vector<int> axes;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if (std::ranges::find(taken, axis) == taken.end()) axes.push_back(axis);
  }
  return axes;
}

int product_value(const Kernel& kernel) {
  const Formula& formula = kernel.formula;
  return static_cast<int>(std::ranges::find(formula, Opcode::kProduct, &Instruction::opcode) - formula.begin());
}

int choose_row_axis(const Kernel& kernel) {
  // Short rows are best read where they follow each other in memory, so the axis next to the last wins if it will do.
  constexpr int64_t kLongEnough = 8;
  int chosen = kNoAxis;
  for (int axis = kernel.rank() - 2; axis >= 0 && typical_extent(kernel, chosen) < kLongEnough; --axis) {
    if (chosen == kNoAxis || typical_extent(kernel, axis) > typical_extent(kernel, chosen)) chosen = axis;
  }
  return chosen;
}

std::unique_ptr<Routine> make_routine(const Kernel& kernel, const Primitives& simd) {
  const bool has_f64 = kernel.uses(DType::kF64);
  if (const std::optional<WinogradForm> form = find_winograd_form(kernel)) {
    if (form->features == std::ssize(kernel.inputs)) return make_winograd_features_routine(kernel, simd, *form);
    return make_winograd_filters_routine(kernel, simd, *form);
  }
  if (kernel.kind == KernelKind::kMatmul) return make_matmul_routine(kernel, simd);
  if (kernel.has_formula() && has_f64) return make_f64_formula_routine(kernel);
  if (is_product_sum(kernel, simd)) return make_product_sum_routine(kernel, simd);
  if (kernel.kind == KernelKind::kReduce) return make_reduce_routine(kernel, simd);
  if (kernel.has_formula()) return make_pointwise_routine(kernel, simd);
  if (kernel.is_sparse()) return has_f64 ? make_f64_sparse_routine(kernel) : make_sparse_routine(kernel, simd);
  return kernel.is_check() ? make_check_routine(kernel, simd) : make_indexing_routine(kernel);
}

}  // namespace lazuli::cpu
