#include "lazuli/device/kernel.h"

#include <array>

namespace lazuli {

const char* name_of(KernelKind kind) {
  static constexpr std::array kNames = {
      "map", "reduce", "gather",         "scatter",           "check_indices",  "check_finite",
      "row", "matmul", "sparse_product", "sparse_transposed", "sampled_product"};
  static_assert(kNames.size() == LZ_KERNEL_COUNT);
  return kNames[static_cast<size_t>(kind)];
}

}  // namespace lazuli
