#include "lazuli/device/kernel/kernel.h"

#include <algorithm>
#include <utility>

namespace lazuli {

const char* name_of(KernelKind kind) {
  // clang-format off
  switch (kind) {
    case KernelKind::kMap: return "map";
    case KernelKind::kReduce: return "reduce";
    case KernelKind::kGather: return "gather";
    case KernelKind::kScatter: return "scatter";
    case KernelKind::kCheckIndices: return "check_indices";
    case KernelKind::kCheckFinite: return "check_finite";
    case KernelKind::kRow: return "row";
    case KernelKind::kMatmul: return "matmul";
    case KernelKind::kSpmm: return "spmm";
    case KernelKind::kSpmmTransposed: return "spmm_transposed";
    case KernelKind::kSddmm: return "sddmm";
    case KernelKind::kConvolution: return "convolution";
    case KernelKind::kConvolutionBackwardData: return "convolution_backward_data";
    case KernelKind::kConvolutionBackwardFilter: return "convolution_backward_filter";
    case KernelKind::kAttention: return "attention";
    case KernelKind::kAttentionBackward: return "attention_backward";
    case KernelKind::kGroupedMatmul: return "grouped_matmul";
    case KernelKind::kBlockScaledMatmul: return "block_scaled_matmul";
    case KernelKind::kMaxPoolBackward: return "max_pool_backward";
    case KernelKind::kHost: return "host";
  }
  // clang-format on
  return "unknown";
}

bool Kernel::uses(DType dtype) const {
  const auto has_it = [&](const auto& part) { return part.dtype == dtype; };
  return std::ranges::any_of(inputs, has_it) || std::ranges::any_of(outputs, has_it) ||
         std::ranges::any_of(formula, has_it);
}

bool Kernel::has_narrow_view() const {
  return std::ranges::any_of(inputs, is_narrow, &View::dtype) || std::ranges::any_of(outputs, is_narrow, &View::dtype);
}

Shape domain_of(const Kernel& kernel) {
  Sizes sizes = kernel.extents;
  if (kernel.batched) sizes[0] = kBatch;
  return Shape(sizes);
}

Kernel make_kernel(KernelKind kind, const Shape& domain, std::vector<View> inputs, std::vector<View> outputs) {
  return {.kind = kind,
          .batched = domain.batched(),
          .extents = domain.at_batch(1).sizes(),
          .inputs = std::move(inputs),
          .outputs = std::move(outputs)};
}

Kernel make_contraction(KernelKind kind, const Shape& domain, const View& a, const View& b, const View& output) {
  Kernel kernel = make_kernel(kind, domain, {a, b}, {output});
  kernel.results = {kernel.formula.add({.opcode = Opcode::kProduct, .dtype = output.dtype})};
  return kernel;
}

}  // namespace lazuli
