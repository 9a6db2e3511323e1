// A routine is a kernel made ready for the CPU. It runs on any box of the kernel's domain, so it need not know whether
// it is given a tile of samples, one worker's share or the whole. schedule/ cuts those boxes, and chooses among the
// routines of elementwise/, gemm/, conv/, attention/ and sparse/.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "lazuli/backends/cpu/runtime/call.h"
#include "lazuli/backends/cpu/runtime/strides.h"
#include "lazuli/backends/cpu/simd/primitives.h"

namespace lazuli::cpu {

/// Where an axis may be cut between workers.
struct Grain {
  /// Shares start at multiples of this.
  int64_t unit = 1;
  /// A share is at least this long, since a shorter one would repeat too much of the others' work.
  int64_t least = 1;
};

inline constexpr Grain kUncut = {.least = INT64_MAX};

/// Describes a packed copy of an input: one in a layout that the routine reads faster, which all workers can share.
struct Packing {
  /// Which of the kernel's inputs.
  int input;
  int64_t bytes;
  /// The copy consists of this many parts, which workers can write at the same time.
  int64_t parts;
  /// Identifies the layout. Two kernels that pack the same tensor with equal layouts share one copy.
  Sizes layout;
};

/// Immutable, so that workers can share it.
class Routine {
 public:
  virtual ~Routine() = default;

  virtual int64_t scratch_bytes() const { return 0; }
  /// A rough cost for each point of the domain, which decides how many threads are worth starting.
  virtual double cycles_per_point() const = 0;
  /// A call with fewer points takes as long as one with this many.
  virtual int64_t least_points() const { return 0; }
  virtual void run(const Call& call) const = 0;

  /// How `axis` may be cut between workers. There is no value if any share of whole cache lines will do.
  virtual std::optional<Grain> grain(int /*axis*/) const { return std::nullopt; }
  /// A routine may deal out its work itself, by Call::share. If so, this is the most workers that it can keep busy.
  virtual std::optional<int64_t> count_own_shares(int64_t /*batch*/) const { return std::nullopt; }
  /// The packed copy that the routine would like, if any. The scheduler decides whether making it pays.
  virtual std::optional<Packing> packing(int64_t /*batch*/) const { return std::nullopt; }
  /// Writes `count` parts of that copy from `first` on, given a call over the whole domain.
  virtual void pack(const Call& /*call*/, std::byte* /*copy*/, int64_t /*first*/, int64_t /*count*/) const {}
};

// ---- How routines hold values ----

/// The SIMD routines move f32 and i32 alike, as the 32 bits of a float, and hold a narrow value as its wide one. A
/// kernel with any type that does not fit those lanes gets a routine with lanes of 64 bits.
enum class LaneType : uint8_t { kFloat, kDouble };

inline LaneType lane_type_of(const Kernel& kernel) {
  return kernel.uses_64_bits() ? LaneType::kDouble : LaneType::kFloat;
}

/// The float that stands for `value` in a lane, where `dtype` has at most 32 bits.
inline float lane_bits(double value, DType dtype) {
  return is_float(dtype) ? static_cast<float>(value) : std::bit_cast<float>(static_cast<int32_t>(value));
}

/// An index is present if, read as unsigned, it is below this. That one comparison also rules out negative indices.
inline uint32_t unsigned_index_limit(const Kernel& kernel) {
  return static_cast<uint32_t>(std::min(kernel.index_limit, int64_t{INT32_MAX} + 1));
}

/// 0, `step`, 2 · `step` and so on. The micro-kernel finds its left matrix through such lists.
inline std::vector<int64_t> multiples(int64_t count, int64_t step) {
  std::vector<int64_t> offsets(count);
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * step;
  return offsets;
}

// ---- What routines ask about their kernels ----

inline constexpr int64_t kTypicalBatch = 128;

/// The extent to plan for, since routines are made before the batch size is known.
inline int64_t typical_extent(const Kernel& kernel, int axis, int64_t batch = kTypicalBatch) {
  return axis == kNoAxis ? 1 : kernel.extent(axis, batch);
}

/// Whether it has one step at any batch size. Only kernels with fixed axes, such as convolutions, keep those.
inline bool is_unit_axis(const Kernel& kernel, int axis) { return kernel.extent(axis, /*batch=*/2) == 1; }

inline int last_axis_of(const Kernel& kernel) { return kernel.rank() > 0 ? kernel.rank() - 1 : kNoAxis; }

/// The axis to take rows from, when the last axis gives the columns.
int choose_row_axis(const Kernel& kernel);

/// The kernel's axes other than `taken`, in order.
std::vector<int> other_axes(const Kernel& kernel, std::initializer_list<int> taken);

/// The value of a kernel's formula that is the result of its matmul, before the epilogue.
int matmul_value(const Kernel& kernel);

}  // namespace lazuli::cpu
