#include "lazuli/backends/cpu/conv/convolution_method.h"
#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

std::unique_ptr<Routine> make_routine(const Kernel& kernel, const Primitives& simd) {
  const bool has_f64 = kernel.uses(DType::kF64);
  if (kernel.convolution) return make_convolution_routine(kernel, simd);
  if (kernel.kind == KernelKind::kMatmul) return make_matmul_routine(kernel, simd);
  if (kernel.has_formula() && has_f64) return make_f64_formula_routine(kernel);
  if (kernel.kind == KernelKind::kReduce) return make_reduce_routine(kernel, simd);
  if (kernel.has_formula()) return make_pointwise_routine(kernel, simd);
  if (kernel.is_sparse()) return has_f64 ? make_f64_sparse_routine(kernel) : make_sparse_routine(kernel, simd);
  return kernel.is_check() ? make_check_routine(kernel, simd) : make_indexing_routine(kernel);
}

}  // namespace lazuli::cpu
