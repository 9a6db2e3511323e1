// Pools, and the gradient of a max pool. Vectors run along the channels, and the last one overlaps the one before it.
// Windows of 2 × 2 are the most common, and have loops of their own, which the compiler unrolls.
#include <algorithm>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/pool.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kAnyElements = 0;

template <Opcode kCombine, int64_t kElements>
void pool_windows(const PoolSizes sizes, const WindowLine in, const WindowLine out) {
  const int64_t elements = kElements == kAnyElements ? sizes.elements : kElements;
  for (int64_t window = 0; window < sizes.windows; ++window) {
    for (int64_t next = 0; next < sizes.channels; next += kLanes) {
      const int64_t channel = std::min(next, sizes.channels - kLanes);
      const float* const corner = in.data + window * in.step + channel;
      Vector total = load(corner + in.offsets[0]);
#pragma GCC unroll 4
      for (int64_t i = 1; i < elements; ++i) {
        const Vector term = load(corner + in.offsets[i]);
        total = kCombine == Opcode::kAdd ? hn::Add(total, term) : maximum(term, total);
      }
      store(total, out.data + window * out.step + channel);
    }
  }
}

void pool(Opcode combine, const PoolSizes& sizes, const WindowLine& in, const WindowLine& out) {
  if (combine == Opcode::kAdd) return pool_windows<Opcode::kAdd, kAnyElements>(sizes, in, out);
  if (sizes.elements == 4) return pool_windows<Opcode::kMax, 4>(sizes, in, out);
  pool_windows<Opcode::kMax, kAnyElements>(sizes, in, out);
}

template <int64_t kElements>
void route_gradients(const PoolSizes sizes, const WindowLine x, const WindowLine maxima, const WindowLine gradient,
                     const WindowLine out) {
  const int64_t elements = kElements == kAnyElements ? sizes.elements : kElements;
  for (int64_t window = 0; window < sizes.windows; ++window) {
    for (int64_t next = 0; next < sizes.channels; next += kLanes) {
      const int64_t channel = std::min(next, sizes.channels - kLanes);
      const float* const from = x.data + window * x.step + channel;
      float* const to = out.data + window * out.step + channel;
      const Vector largest = load(maxima.data + window * maxima.step + channel);

      // An element that takes the gradient leaves 0 for the later ones.
      Vector left = load(gradient.data + window * gradient.step + channel);
#pragma GCC unroll 4
      for (int64_t i = 0; i < elements; ++i) {
        const Vector value = load(from + x.offsets[i]);
        const auto takes = hn::Or(hn::Eq(value, largest), hn::IsNaN(value));
        store(hn::IfThenElseZero(takes, left), to + out.offsets[i]);
        left = hn::IfThenZeroElse(takes, left);
      }
    }
  }
}

void max_pool_backward(const PoolSizes& sizes, const WindowLine& x, const WindowLine& maxima,
                       const WindowLine& gradient, const WindowLine& out) {
  (sizes.elements == 4 ? route_gradients<4> : route_gradients<kAnyElements>)(sizes, x, maxima, gradient, out);
}

}  // namespace

void add_pool(Primitives* table) {
  table->pool = pool;
  table->max_pool_backward = max_pool_backward;
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller pool_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_pool); }
}  // namespace lazuli::cpu
#endif
