#include "lazuli/device/kernel.h"

#include <array>

namespace lazuli {

const char* name_of(KernelKind kind) {
  static constexpr std::array kNames = {
      "map",    "row",     "reduce",        "matmul",      "sparse_product", "sparse_transposed", "sampled_product",
      "gather", "scatter", "check_indices", "check_finite"};
  static_assert(kNames.size() == static_cast<size_t>(KernelKind::kCheckFinite) + 1);
  return kNames[static_cast<size_t>(kind)];
}

}  // namespace lazuli
