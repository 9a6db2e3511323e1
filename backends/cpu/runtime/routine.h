// A routine is a kernel made ready for the CPU. It runs on any box of the kernel's domain, so it need not know whether
// it is given a tile of samples, one worker's share or the whole.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lazuli/backends/cpu/simd/primitives.h"
#include "lazuli/device/runtime/backend.h"

namespace lazuli::cpu {

/// An axis that every kernel has beside its own, with extent 1 and stride 0.
inline constexpr int kNoAxis = kMaxKernelAxes;

/// Where a view stands. For a view of positions `data` is null, and `offset` is the value.
struct Cursor {
  void* data = nullptr;
  int64_t offset = 0;
  bool accumulate = false;

  template <typename T>
  T* as() const {
    return static_cast<T*>(data) + offset;
  }
  float* floats() const { return as<float>(); }
  const int32_t* ints() const { return as<int32_t>(); }
};

/// One run of a routine.
struct Call {
  std::array<int64_t, kNoAxis + 1> extents{};
  /// The kernel's inputs and then its outputs, at the box's first point.
  Cursor* cursors = nullptr;
  /// The box's place along the first axis.
  int64_t first_row = 0;
  int64_t batch = 0;
  /// The worker's own, of the routine's scratch_bytes().
  std::byte* scratch = nullptr;
  std::optional<Fault>* fault = nullptr;
  /// What Routine::pack has written, or null.
  std::byte* packed = nullptr;
  /// See streaming.h.
  bool streams_output = false;

  int64_t count_points(std::span<const int> axes) const {
    int64_t count = 1;
    for (const int axis : axes) count *= extents[axis];
    return count;
  }
};

/// The strides of a kernel's views, which are numbered as in Call::cursors.
class Strides {
 public:
  explicit Strides(const Kernel& kernel);

  int views() const { return static_cast<int>(table_.size()); }
  int64_t operator()(int view, int axis) const { return table_[view][axis]; }

  /// How far `view` has moved at the point that `index` counts to along `axes`.
  int64_t offset_at(const Call& call, int view, std::span<const int> axes, int64_t index) const {
    int64_t offset = 0;
    for (size_t i = axes.size() - 1; i > 0; --i) {
      offset += index % call.extents[axes[i]] * table_[view][axes[i]];
      index /= call.extents[axes[i]];
    }
    return offset + index * table_[view][axes[0]];
  }

  void move(const Call& call, int axis, int64_t steps) const {
    for (int view = 0; view < views(); ++view) call.cursors[view].offset += steps * table_[view][axis];
  }

  /// Moves a matmul's cursors, other than its factors', to the point that `index` counts to; or with -1 back.
  void move_epilogue(const Call& call, std::span<const int> axes, int64_t index, int direction) const {
    for (int view = 2; view < views(); ++view)
      call.cursors[view].offset += direction * offset_at(call, view, axes, index);
  }

  /// Calls `visit` with the cursors at each point along `axes`, and puts them back.
  template <typename Visit>
  void for_each_point(const Call& call, std::span<const int> axes, const Visit& visit) const {
    if (axes.empty()) return visit();
    for (int64_t step = 0; step < call.extents[axes[0]]; ++step) {
      for_each_point(call, axes.subspan(1), visit);
      move(call, axes[0], 1);
    }
    move(call, axes[0], -call.extents[axes[0]]);
  }

 private:
  std::vector<std::array<int64_t, kNoAxis + 1>> table_;
};

/// Where an axis may be cut between workers.
struct Grain {
  /// Shares start at multiples of this.
  int64_t unit = 1;
  /// A shorter share would repeat too much of the others' work.
  int64_t least = 1;
};

/// An input that a routine reads faster from a copy in a layout of its own, which workers can share.
struct Packing {
  int input;
  int64_t bytes;
  /// Workers can make this many parts of the copy side by side.
  int64_t parts;
  /// Two copies of a tensor are the same if these are.
  Sizes layout;
};

/// Immutable, so that workers can share it.
class Routine {
 public:
  virtual ~Routine() = default;

  virtual int64_t scratch_bytes() const { return 0; }
  /// A rough cost, which decides how many threads are worth their start.
  virtual double cycles_per_point() const = 0;
  /// A call with fewer points takes as long as one with this many.
  virtual int64_t least_points() const { return 0; }
  virtual void run(const Call& call) const = 0;

  /// Nothing if any share of whole cache lines will do.
  virtual std::optional<Grain> grain(int /*axis*/) const { return std::nullopt; }
  virtual std::optional<Packing> packing(int64_t /*batch*/) const { return std::nullopt; }
  /// Writes `count` parts of the copy from `first` on, given a call over the whole domain.
  virtual void pack(const Call& /*call*/, std::byte* /*copy*/, int64_t /*first*/, int64_t /*count*/) const {}
};

/// An f32 or i32, as the 32 bits that the routines move.
inline float lane_bits(double value, DType dtype) {
  return dtype == DType::kF32 ? static_cast<float>(value) : std::bit_cast<float>(static_cast<int32_t>(value));
}

/// The kernel's axes other than `taken`.
std::vector<int> other_axes(const Kernel& kernel, std::initializer_list<int> taken);

/// The value of a matmul kernel's formula that is the bare product.
int product_value(const Kernel& kernel);

/// The axis that strips take their rows from, where the last one gives their columns.
int choose_row_axis(const Kernel& kernel);

inline constexpr int64_t kTypicalBatch = 128;

/// The extent to plan for, when the batch size is not known yet.
inline int64_t typical_extent(const Kernel& kernel, int axis, int64_t batch = kTypicalBatch) {
  return axis == kNoAxis ? 1 : kernel.extent(axis, batch);
}

/// `kernel` and `simd` outlive the routine.
std::unique_ptr<Routine> make_routine(const Kernel& kernel, const Primitives& simd);

/// `routine`, but skipped while the kernel's guard is clear, if it has one.
std::unique_ptr<Routine> with_guard(const Kernel& kernel, std::unique_ptr<Routine> routine);

std::unique_ptr<Routine> make_pointwise_routine(const Kernel& kernel, const Primitives& simd);
std::unique_ptr<Routine> make_reduce_routine(const Kernel& kernel, const Primitives& simd);
std::unique_ptr<Routine> make_matmul_routine(const Kernel& kernel, const Primitives& simd);
std::unique_ptr<Routine> make_sparse_routine(const Kernel& kernel, const Primitives& simd);
std::unique_ptr<Routine> make_f64_formula_routine(const Kernel& kernel);
std::unique_ptr<Routine> make_f64_sparse_routine(const Kernel& kernel);
std::unique_ptr<Routine> make_indexing_routine(const Kernel& kernel);
std::unique_ptr<Routine> make_check_routine(const Kernel& kernel, const Primitives& simd);

}  // namespace lazuli::cpu
