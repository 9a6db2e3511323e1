// A routine is a kernel made ready for a GPU: the text of its passes, and how to launch them.
#pragma once

#include <algorithm>
#include <bit>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "lazuli/backends/gpu/codegen/text.h"
#include "lazuli/backends/gpu/runtime/driver.h"

namespace lazuli::gpu {

/// A number that depends on the batch size.
using PerBatch = std::function<int64_t(int64_t batch)>;
using BytesPerBatch = std::function<double(int64_t batch)>;

inline BytesPerBatch sum_of(std::vector<BytesPerBatch> terms) {
  return [terms = std::move(terms)](int64_t batch) {
    double sum = 0;
    for (const BytesPerBatch& term : terms) sum += term(batch);
    return sum;
  };
}

/// A number of points, which may grow with the batch.
struct Count {
  int64_t factor = 1;
  bool batched = false;
  bool varies = false;

  int64_t operator()(int64_t batch) const { return batched ? factor * batch : factor; }
  std::string text() const { return absl::StrCat("(", batched ? "batch * " : "", size_text(factor, varies), ")"); }
};

/// Work that groups of threads do without waiting for each other. One launch may run several passes side by side.
struct Pass {
  /// Statements that see the numbers of their `group` and `thread`, and the `batch`. They never return, and all threads
  /// of a group reach each barrier.
  std::string body;
  PerBatch groups;
  /// What it reads and writes of device memory, as lz_description counts that.
  BytesPerBatch bytes;
  /// How much it uses of `shared_memory`.
  int64_t shared_bytes = 0;
  /// A routine's passes run in the order of their rounds. Those before round 0 read only the kernel's indices, so they
  /// may run before its wave.
  int round = 0;
  /// Whether it reads only scratch memory, so that it may run during the next wave.
  bool may_lag = false;
  /// If so, it stands for calls of a library, and its body only names the array that those use, if there is one.
  bool calls_library = false;
};

using Routine = std::vector<Pass>;

/// What generated code takes for granted. A launch that breaks it has the program generated again.
struct Assumptions {
  /// If not, indices have 32 bits.
  bool has_wide_indices = false;
  /// All other tensors start at a multiple of 16 bytes.
  std::set<int> unaligned;
  /// The convolutions that the driver's library can be trusted with.
  std::set<const lz_kernel*> for_library;
};

/// What the routines of one program share while they are generated.
struct Context {
  Geometry geometry;
  Assumptions assumptions;
  /// For each check, its first entry in the status memory.
  std::vector<int64_t> first_findings;

  /// By the numbers of their marks. An array's contents last from the first pass that names it to the last.
  std::vector<PerBatch> settings;
  std::vector<PerBatch> array_bytes;
  /// The tensors that have to be aligned.
  std::set<int> vector_tensors;

  int64_t index_bytes() const { return assumptions.has_wide_indices ? 8 : 4; }

  /// These return an expression.
  std::string add_setting(PerBatch value) {
    settings.push_back(std::move(value));
    return "(idx)" + mark_text(Mark::kSetting, std::ssize(settings) - 1);
  }
  std::string add_array(const char* type, int64_t element_bytes, const PerBatch& elements) {
    array_bytes.emplace_back([=](int64_t batch) { return elements(batch) * element_bytes; });
    return absl::StrCat("((GLOBAL ", type, "*)", mark_text(Mark::kArray, std::ssize(array_bytes) - 1), ")");
  }
};

/// A thread adds up no more than this many terms before it starts a new subtotal. That bounds the rounding error of
/// long sums.
inline constexpr int64_t kMaxSerialTerms = 64;
/// The same limit for matmuls and sorted sums, where cutting a sum costs more. In f32 this many terms are off by 0.004%
/// at the worst.
inline constexpr int64_t kMaxPlainSum = 2048;

/// The elements that a thread moves with one instruction, which for floats is 128 bits.
inline constexpr int kVectorWidth = 4;
/// As many neighbouring threads as make a memory access efficient.
inline constexpr int64_t kNeighbours = 32;

/// With the memory for its teams' reductions, this is within the 32 KiB that OpenCL promises a group.
inline constexpr int64_t kMaxChainBytes = 24 << 10;

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// The least power of two that is at least `wanted`, but no more than `limit`.
constexpr int64_t power_of_two(int64_t wanted, int64_t limit) {
  return std::min<int64_t>(std::bit_ceil<uint64_t>(wanted), limit);
}

}  // namespace lazuli::gpu
