// A program's status memory: where check kernels leave what they find, and what commits look at. It starts as zeros.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "lazuli/device/plugin.h"
#include "lazuli/device/tensor/dtype.h"

namespace lazuli::gpu {

/// Each group of each check has a finding of its own, so that no group has to wait for another.
struct Finding {
  /// 0, or 1 more than the row-major position of the group's first bad element.
  int64_t place;
  /// That element is at the start of these bytes.
  int64_t element;

  double value(DType dtype) const {
    return visit_dtype(dtype, [&]<typename T>(T result) -> double {
      static_assert(sizeof result <= sizeof(int64_t));
      std::memcpy(&result, &element, sizeof result);
      return static_cast<double>(result);
    });
  }
};
static_assert(sizeof(Finding) == 16);

/// The memory starts with this, which is all that the host reads after a step that has no fault.
struct StatusHeader {
  /// Not 0 if any finding is set, so that a commit has only one word to look at.
  int64_t has_fault;
  /// Copies of the first results that are scalars, such as the loss. Each is at the start of its word.
  std::array<int64_t, 7> scalars;
};

/// The findings of each check follow. They are numbered from the start of the memory.
inline constexpr int64_t kFirstFinding = sizeof(StatusHeader) / sizeof(Finding);

inline constexpr int64_t kMaxCheckGroups = 2048;
/// A group checks at least this many elements, if there are as many.
inline constexpr int64_t kMinElementsOfCheck = 4096;

inline int64_t count_findings(const lz_kernel& check) {
  const int64_t groups = check.extents[0] * check.extents[1] / kMinElementsOfCheck;
  return check.batched != 0 ? kMaxCheckGroups : std::clamp<int64_t>(groups, 1, kMaxCheckGroups);
}

}  // namespace lazuli::gpu
