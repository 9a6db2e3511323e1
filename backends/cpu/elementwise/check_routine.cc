// Check kernels. Their one input is a dense [rows, columns], and they raise a fault at its first bad element.
#include <algorithm>
#include <cmath>

#include "lazuli/backends/cpu/elementwise/routines.h"
#include "lazuli/backends/host/host_backend.h"

namespace lazuli::cpu {
namespace {

class CheckRoutine final : public Routine {
 public:
  CheckRoutine(const Kernel& kernel, const Primitives& simd) : kernel_(kernel), simd_(simd) {}

  /// There is no SIMD primitive for f64.
  double cycles_per_point() const override { return kernel_.uses(DType::kF64) ? 0.5 : 0.25; }

  void run(const Call& call) const override {
    const Cursor input = call.cursors[0];
    if (kernel_.kind == KernelKind::kCheckIndices) {
      const uint32_t limit = unsigned_index_limit(kernel_);
      if (simd_.all_in_range(input.ints(), count_elements(call), limit)) return;
      // Adding 1 without a sign takes the valid range [-1, limit) to [0, limit], and all else above that.
      return scan(call, input.ints(), [limit](uint32_t index) { return index + 1 > limit; });
    }

    const double limit = kernel_.fill;
    const auto is_bad = [limit](double value) { return !(std::abs(value) < limit); };
    if (kernel_.inputs[0].dtype == DType::kF64) return scan(call, input.as<double>(), is_bad);
    if (is_bad(simd_.largest_magnitude(input.floats(), count_elements(call)))) scan(call, input.floats(), is_bad);
  }

 private:
  static int64_t count_elements(const Call& call) { return call.extents[0] * call.extents[1]; }

  template <typename T, typename IsBad>
  void scan(const Call& call, const T* values, IsBad is_bad) const {
    // A bad value is rare, so the first loop only finds out whether there is one. Unlike a search, it is vectorised.
    const T* const end = values + count_elements(call);
    int any_bad = 0;
    for (const T value : std::span(values, end)) any_bad |= is_bad(value) ? 1 : 0;
    if (any_bad == 0) return;

    const T* const bad = std::find_if(values, end, is_bad);
    const int64_t row = call.first_row + (bad - values) / call.extents[1];
    raise_fault(*call.fault, {kernel_.check, row, static_cast<double>(*bad)});
  }

  const Kernel& kernel_;
  const Primitives& simd_;
};

}  // namespace

std::unique_ptr<Routine> make_check_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<CheckRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
