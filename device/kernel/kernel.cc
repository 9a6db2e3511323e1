#include "lazuli/device/kernel/kernel.h"

#include <algorithm>
#include <array>

namespace lazuli {

const char* name_of(KernelKind kind) {
  static constexpr std::array kNames = {
      "map", "reduce", "gather",         "scatter",           "check_indices",  "check_finite",
      "row", "matmul", "sparse_product", "sparse_transposed", "sampled_product"};
  static_assert(kNames.size() == LZ_KERNEL_COUNT);
  return kNames[static_cast<size_t>(kind)];
}

bool Kernel::uses(DType dtype) const {
  const auto has_it = [&](const auto& part) { return part.dtype == dtype; };
  return std::ranges::any_of(inputs, has_it) || std::ranges::any_of(outputs, has_it) ||
         std::ranges::any_of(formula, has_it);
}

Kernel make_kernel(KernelKind kind, const Shape& domain, std::vector<View> inputs, std::vector<View> outputs) {
  return {.kind = kind,
          .batched = domain.batched(),
          .extents = domain.at_batch(1).sizes(),
          .inputs = std::move(inputs),
          .outputs = std::move(outputs)};
}

}  // namespace lazuli
