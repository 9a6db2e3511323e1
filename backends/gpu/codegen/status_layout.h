// A program's status memory: where check kernels leave what they find, and what commits look at. It starts as zeros.
#pragma once

#include <cstdint>
#include <cstring>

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

inline constexpr int64_t kMaxCheckGroups = 256;

/// The memory is an array of findings, with kMaxCheckGroups for each check. The first entry is not a finding: it starts
/// with a float that is not 0 if any finding is set, so that a commit kernel has only one word to look at.
constexpr int64_t first_finding(int64_t check) { return 1 + check * kMaxCheckGroups; }

}  // namespace lazuli::gpu
