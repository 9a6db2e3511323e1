// Check kernels, whose one view is dense.
#include <algorithm>
#include <cmath>

#include "lazuli/backends/cpu/runtime/routine.h"
#include "lazuli/backends/host/host_backend.h"

namespace lazuli::cpu {
namespace {

class CheckRoutine final : public Routine {
 public:
  CheckRoutine(const Kernel& kernel, const Primitives& simd) : kernel_(kernel), simd_(simd) {}

  double cycles_per_point() const override { return kernel_.inputs[0].dtype == DType::kF32 ? 0.25 : 0.5; }

  void run(const Call& call) const override {
    const int64_t count = call.extents[0] * call.extents[1];
    const auto is_too_large = [limit = kernel_.fill](double value) { return !(std::abs(value) < limit); };
    if (kernel_.kind == KernelKind::kCheckIndices) {
      const auto limit = static_cast<uint32_t>(std::min(kernel_.index_limit, int64_t{INT32_MAX} + 1));
      scan(call, call.cursors[0].ints(), [limit](uint32_t index) { return index + 1 > limit; });
    } else if (kernel_.inputs[0].dtype == DType::kF64) {
      scan(call, call.cursors[0].as<double>(), is_too_large);
    } else if (!simd_.all_below(call.cursors[0].floats(), count, static_cast<float>(kernel_.fill))) {
      scan(call, call.cursors[0].floats(), is_too_large);
    }
  }

 private:
  template <typename T, typename IsBad>
  void scan(const Call& call, const T* values, IsBad is_bad) const {
    const T* const end = values + call.extents[0] * call.extents[1];
    int any_bad = 0;  // Unlike a search, this is vectorised.
    for (const T value : std::span(values, end)) any_bad |= is_bad(value) ? 1 : 0;
    if (any_bad == 0) return;
    const T* const bad = std::find_if(values, end, is_bad);
    raise_fault(*call.fault,
                {kernel_.check, call.first_row + (bad - values) / call.extents[1], static_cast<double>(*bad)});
  }

  const Kernel& kernel_;
  const Primitives& simd_;
};

}  // namespace

std::unique_ptr<Routine> make_check_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<CheckRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
