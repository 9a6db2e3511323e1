// A skeleton is the source of one kind of kernel, with $PLACEHOLDERS for what differs from one kernel to the next. Each
// function here fills in its skeleton with the pieces of kernel_text.h, and says how to launch the result.
//
// In the skeletons a "team" is the threads of a group that work on one row or one output together, and a "lane" is a
// thread's number in its team. Teams use shared memory and barriers, and no warp primitives, which OpenCL 1.2 lacks.
#pragma once

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <string>

#include "lazuli/backends/gpu/codegen/source.h"

namespace lazuli::gpu {

using Passes = absl::InlinedVector<Pass, 2>;

struct Routine {
  /// The statements of the function. source.cc adds the parameters.
  std::string body;
  /// The launches that compute the kernel at a batch size.
  std::function<Passes(int64_t batch)> passes;
  /// What it needs of Workspace::scratch, in elements of the output's type.
  int64_t scratch_floats = 0;
  /// This many floats of the first output are set to zero before the passes.
  int64_t cleared_floats = 0;
};

/// Map and gather.
Routine pointwise_routine(const lz_kernel& kernel, const Geometry& geometry);
Routine scatter_routine(const lz_kernel& kernel, const Geometry& geometry);
Routine row_routine(const lz_kernel& kernel, const Geometry& geometry);
/// Reduce, SpMM and SDDMM.
Routine reduce_routine(const lz_kernel& kernel, const Geometry& geometry);
Routine spmm_transposed_routine(const lz_kernel& kernel, const Geometry& geometry);
Routine check_routine(const lz_kernel& kernel, const Geometry& geometry);

/// A thread adds up no more than this many terms before it starts a new subtotal. That bounds the rounding error of
/// long sums.
inline constexpr int64_t kMaxSerialTerms = 64;
/// The same limit for a BLAS and for atomic additions, where cutting a sum costs more. In f32 this many terms are off
/// by 0.004% at the worst.
inline constexpr int64_t kMaxPlainSum = 2048;

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// The least power of two that is at least `wanted`, but no more than `limit`.
constexpr int64_t power_of_two(int64_t wanted, int64_t limit) {
  return std::min<int64_t>(std::bit_ceil<uint64_t>(wanted), limit);
}

/// The size of a team that shares `length` elements, so that each thread has about four.
constexpr int64_t lanes_for(int64_t length, const Geometry& geometry) {
  return power_of_two(divide_up(length, 4), geometry.group_size);
}

}  // namespace lazuli::gpu
