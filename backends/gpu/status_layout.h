// A program's status memory: where check kernels leave what they find, and what commits look at. It starts as zeros.
#pragma once

#include <cstdint>

#include "lazuli/device/plugin.h"

namespace lazuli::gpu {

/// Each group of each check has a finding of its own, so that no group has to wait for another.
struct Finding {
  /// 0, or 1 more than the row-major position of the group's first bad element.
  int64_t place;
  /// That element.
  union {
    float f32;
    int32_t i32;
    double f64;
  };

  double value(int dtype) const {
    if (dtype == LZ_I32) return i32;
    return dtype == LZ_F32 ? f32 : f64;
  }
};
static_assert(sizeof(Finding) == 16);

inline constexpr int64_t kMaxCheckGroups = 256;

/// The memory is an array of findings. In place of the first stands a float that is not 0 if any other is set.
constexpr int64_t first_finding(int64_t check) { return 1 + check * kMaxCheckGroups; }

}  // namespace lazuli::gpu
