#include "lazuli/backends/cpu/schedule/routine_choice.h"

#include "lazuli/backends/cpu/attention/routines.h"
#include "lazuli/backends/cpu/conv/convolution_method.h"
#include "lazuli/backends/cpu/conv/routines.h"
#include "lazuli/backends/cpu/elementwise/routines.h"
#include "lazuli/backends/cpu/gemm/block_scaled_routine.h"
#include "lazuli/backends/cpu/gemm/grouped_matmul_routine.h"
#include "lazuli/backends/cpu/gemm/matmul_routine.h"
#include "lazuli/backends/cpu/sparse/routines.h"

namespace lazuli::cpu {

std::unique_ptr<Routine> make_routine(const Kernel& kernel, const Primitives& simd, std::optional<int> steady_input) {
  const bool has_64_bits = lane_type_of(kernel) == LaneType::kDouble;
  if (kernel.convolution) return make_convolution_routine(kernel, simd);
  if (kernel.kind == KernelKind::kAttention) return make_attention_routine(kernel, simd);
  if (kernel.kind == KernelKind::kAttentionBackward) return make_attention_backward_routine(kernel, simd);
  if (kernel.kind == KernelKind::kMatmul) return make_matmul_routine(kernel, simd, steady_input);
  if (kernel.kind == KernelKind::kBlockScaledMatmul) return make_block_scaled_routine(kernel, simd);
  if (kernel.kind == KernelKind::kGroupedMatmul) return make_grouped_matmul_routine(kernel, simd);
  if (kernel.has_formula() && has_64_bits) return make_wide_formula_routine(kernel, simd);
  if (kernel.kind == KernelKind::kMaxPoolBackward || is_pool(kernel, simd.lanes))
    return make_pool_routine(kernel, simd);
  if (is_transpose(kernel)) return make_transpose_routine(kernel, simd);
  if (is_product_sum(kernel, simd.lanes)) return make_product_sum_routine(kernel, simd, kernel.rank() - 1);
  if (is_column_sum(kernel)) return make_column_sum_routine(kernel, simd);
  if (kernel.kind == KernelKind::kReduce) return make_reduce_routine(kernel, simd);
  if (kernel.has_formula()) return make_pointwise_routine(kernel, simd);
  if (kernel.is_sparse() && has_64_bits) return make_f64_sparse_routine(kernel);
  if (kernel.kind == KernelKind::kSpmm) return make_spmm_routine(kernel, simd);
  if (kernel.kind == KernelKind::kSpmmTransposed) return make_spmm_transposed_routine(kernel, simd);
  if (kernel.kind == KernelKind::kSddmm) return make_sddmm_routine(kernel, simd);
  if (is_block_gather(kernel)) return make_block_gather_routine(kernel, simd);
  return kernel.is_check() ? make_check_routine(kernel, simd) : make_indexing_routine(kernel);
}

std::optional<int> find_large_steady_factor(const Kernel& kernel, const Plan& plan) {
  for (int input = 1; input >= 0 && kernel.kind == KernelKind::kMatmul; --input) {
    const TensorInfo& tensor = plan.tensors[kernel.inputs[input].tensor];
    if (tensor.is_steady && tensor.role == TensorRole::kExternal && tensor.type.bytes() >= kLargeWeightBytes)
      return input;
  }
  return std::nullopt;
}

bool can_read_unaligned(const Kernel& kernel, int input) {
  if (kernel.uses_64_bits()) return false;
  if (kernel.kind == KernelKind::kMatmul) return input < 2 && !kernel.convolution;
  if (kernel.kind == KernelKind::kConvolution) return input == 1 && kernel.convolution->groups == 1;
  if (kernel.kind == KernelKind::kBlockScaledMatmul) return true;
  const bool looks_up_rows = kernel.kind == KernelKind::kSpmm && kernel.extents[1] == 1 && kernel.extents[2] > 1;
  return input == 1 && (looks_up_rows || kernel.kind == KernelKind::kGather);
}

}  // namespace lazuli::cpu
