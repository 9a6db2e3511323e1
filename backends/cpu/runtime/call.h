// The arguments of one run of a Routine.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "lazuli/device/runtime/backend.h"

namespace lazuli::cpu {

/// A dummy axis that every kernel has beside its own, with an extent of 1 and strides of 0. A routine that wants a row
/// axis, say, uses it for a kernel that has none, and so needs no special case.
inline constexpr int kNoAxis = kMaxKernelAxes;

/// The current element of a view. For a view of positions `data` is null, and `offset` is itself the value.
struct Cursor {
  void* data = nullptr;
  /// In elements.
  int64_t offset = 0;
  /// For an output: add to it instead of overwriting it. This may be set where View::accumulate is not, as it is for
  /// the later tiles of a sum over the batch.
  bool accumulate = false;

  template <typename T>
  T* as() const {
    return static_cast<T*>(data) + offset;
  }
  /// The same for elements of a type that is known only at run time, `further` of them on.
  std::byte* bytes(DType dtype, int64_t further = 0) const {
    return static_cast<std::byte*>(data) + (offset + further) * size_of(dtype);
  }
  float* floats() const { return as<float>(); }
  const int32_t* ints() const { return as<int32_t>(); }
};

/// A box of a kernel's domain, and the memory for computing it.
struct Call {
  /// The size of the box along each axis.
  std::array<int64_t, kNoAxis + 1> extents{};
  /// The kernel's inputs and then its outputs, at the first point of the box. A routine may move them while it runs.
  Cursor* cursors = nullptr;
  /// Where the box begins along the first axis of the domain.
  int64_t first_row = 0;
  /// For a routine that deals out its own work: this call does one of that many shares of the box.
  int share = 0;
  int shares = 1;
  /// The number of samples in the whole launch.
  int64_t batch = 0;
  /// The worker's own memory, of Routine::scratch_bytes().
  std::byte* scratch = nullptr;
  /// Where a check reports what it finds.
  std::optional<Fault>* fault = nullptr;
  /// What Routine::pack has written, or null if the routine has to do without.
  std::byte* packed = nullptr;
  /// For Routine::pack: the whole input, if it lies in a mapped file, whose pages should not stay beside the copy.
  std::span<const std::byte> mapped_input;
  /// Whether to write the output with non-temporal stores. schedule/streaming.h says when.
  bool streams_output = false;

  int64_t count_points(std::span<const int> axes) const {
    int64_t count = 1;
    for (const int axis : axes) count *= extents[axis];
    return count;
  }
};

}  // namespace lazuli::cpu
