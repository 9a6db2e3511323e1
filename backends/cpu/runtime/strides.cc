#include "lazuli/backends/cpu/runtime/strides.h"

#include <algorithm>

namespace lazuli::cpu {

Strides::Strides(const Kernel& kernel) {
  for (const auto* views : {&kernel.inputs, &kernel.outputs}) {
    for (const View& view : *views) std::ranges::copy(view.strides, table_.emplace_back().begin());
  }
}

}  // namespace lazuli::cpu
