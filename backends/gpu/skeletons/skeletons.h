// For each kind of kernel, its source and the groups that run it.
#pragma once

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <string>

#include "lazuli/backends/gpu/source.h"

namespace lazuli::gpu {

using Passes = absl::InlinedVector<Pass, 2>;

struct Routine {
  std::string body;
  std::function<Passes(int64_t batch)> passes;
  int64_t scratch_floats = 0;
  /// This many floats of the first output are set to zero before the passes.
  int64_t cleared_floats = 0;
};

/// Map and gather.
Routine pointwise_routine(const lz_kernel& kernel, const Geometry& geometry);
Routine scatter_routine(const lz_kernel& kernel, const Geometry& geometry);
Routine row_routine(const lz_kernel& kernel, const Geometry& geometry);
/// Reduce, and the sparse and sampled products.
Routine fold_routine(const lz_kernel& kernel, const Geometry& geometry);
Routine sparse_transposed_routine(const lz_kernel& kernel, const Geometry& geometry);
Routine check_routine(const lz_kernel& kernel, const Geometry& geometry);

/// A thread adds up no more than this many terms in a row, which bounds the rounding error of long sums.
inline constexpr int64_t kTermsInARow = 64;
/// The same where the additions are a BLAS's or atomic, and parts cost more. In f32 this many are off by 0.004% at the
/// worst.
inline constexpr int64_t kLongestPlainSum = 2048;

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// The least power of two that is at least `wanted`, but no more than `most`.
constexpr int64_t power_of_two(int64_t wanted, int64_t most) {
  return std::min<int64_t>(std::bit_ceil<uint64_t>(wanted), most);
}

/// The threads that share `length` elements: about four each.
constexpr int64_t lanes_for(int64_t length, const Geometry& geometry) {
  return power_of_two(divide_up(length, 4), geometry.group_size);
}

}  // namespace lazuli::gpu
