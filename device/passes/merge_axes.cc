#include "lazuli/device/passes/merge_axes.h"

#include "lazuli/device/kernel/kernel_editing.h"

namespace lazuli {

void merge_axes(Plan& plan) {
  for (Phase& phase : plan.phases) {
    for (Kernel& kernel : phase.kernels) merge_axes(kernel);
  }
}

}  // namespace lazuli
