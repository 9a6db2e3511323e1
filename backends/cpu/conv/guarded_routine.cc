// Skipping a kernel while its guard is clear. Such a kernel is the fallback of a transposed convolution for a filter
// that is not finite, so it hardly ever runs.
#include <algorithm>
#include <utility>

#include "lazuli/backends/cpu/conv/routines.h"

namespace lazuli::cpu {
namespace {

class GuardedRoutine final : public Routine {
 public:
  GuardedRoutine(const Kernel& kernel, int guard, std::unique_ptr<Routine> fallback)
      : guard_(guard), flag_stride_(kernel.inputs[guard].strides[0]), fallback_(std::move(fallback)) {}

  int64_t scratch_bytes() const override { return fallback_->scratch_bytes(); }
  double cycles_per_point() const override { return 0; }

  void run(const Call& call) const override {
    const int32_t* const flags = call.cursors[guard_].ints();
    for (int64_t row = 0; row < call.extents[0]; ++row) {
      if (flags[row * flag_stride_] != 0) return fallback_->run(call);
    }
  }

 private:
  int guard_;
  int64_t flag_stride_;
  std::unique_ptr<Routine> fallback_;
};

}  // namespace

std::unique_ptr<Routine> with_guard(const Kernel& kernel, std::unique_ptr<Routine> routine) {
  if (!kernel.guard || kernel.rank() == 0) return routine;
  // Fusion may have moved the flag's formula into the kernel, which then has to run.
  const auto guard = std::ranges::find(kernel.inputs, *kernel.guard, &View::tensor);
  if (guard == kernel.inputs.end()) return routine;
  return std::make_unique<GuardedRoutine>(kernel, static_cast<int>(guard - kernel.inputs.begin()), std::move(routine));
}

}  // namespace lazuli::cpu
