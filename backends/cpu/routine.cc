#include "lazuli/backends/cpu/routine.h"

#include <algorithm>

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

std::unique_ptr<Routine> make_routine(const Kernel& kernel, const Primitives& simd) {
  if (kernel.kind == KernelKind::kReduce) return make_reduce_routine(kernel, simd);
  if (kernel.kind == KernelKind::kMatmul) return make_matmul_routine(kernel, simd);
  if (kernel.has_formula()) return make_pointwise_routine(kernel, simd);
  if (kernel.is_sparse()) return make_sparse_routine(kernel, simd);
  return kernel.is_check() ? make_check_routine(kernel) : make_indexing_routine(kernel);
}

}  // namespace lazuli::cpu
