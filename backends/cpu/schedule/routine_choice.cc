#include "lazuli/backends/cpu/schedule/routine_choice.h"

#include "lazuli/backends/cpu/conv/convolution_method.h"
#include "lazuli/backends/cpu/elementwise/routines.h"
#include "lazuli/backends/cpu/gemm/grouped_matmul_routine.h"
#include "lazuli/backends/cpu/gemm/matmul_routine.h"
#include "lazuli/backends/cpu/sparse/routines.h"

namespace lazuli::cpu {

std::unique_ptr<Routine> make_routine(const Kernel& kernel, const Primitives& simd) {
  const bool has_64_bits = lane_type_of(kernel) == LaneType::kDouble;
  if (kernel.convolution) return make_convolution_routine(kernel, simd);
  if (kernel.kind == KernelKind::kMatmul) return make_matmul_routine(kernel, simd);
  if (kernel.kind == KernelKind::kGroupedMatmul) return make_grouped_matmul_routine(kernel, simd);
  if (kernel.has_formula() && has_64_bits) return make_wide_formula_routine(kernel);
  if (is_product_sum(kernel, simd.lanes)) return make_product_sum_routine(kernel, simd, kernel.rank() - 1);
  if (is_column_sum(kernel)) return make_column_sum_routine(kernel, simd);
  if (kernel.kind == KernelKind::kReduce) return make_reduce_routine(kernel, simd);
  if (kernel.has_formula()) return make_pointwise_routine(kernel, simd);
  if (kernel.is_sparse() && has_64_bits) return make_f64_sparse_routine(kernel);
  if (kernel.kind == KernelKind::kSpmm) return make_spmm_routine(kernel, simd);
  if (kernel.kind == KernelKind::kSpmmTransposed) return make_spmm_transposed_routine(kernel, simd);
  if (kernel.kind == KernelKind::kSddmm) return make_sddmm_routine(kernel, simd);
  return kernel.is_check() ? make_check_routine(kernel, simd) : make_indexing_routine(kernel);
}

}  // namespace lazuli::cpu
