// Windows that slide along an axis, which convolutions and pools share.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "lazuli/graph/graph.h"

namespace lazuli {

struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  /// At each end of the axis.
  int64_t padding = 0;
  int64_t dilation = 1;

  /// How many elements of the axis a window covers, counting the gaps that dilation leaves.
  int64_t span() const { return (size - 1) * dilation + 1; }
  std::string to_string() const;
};

/// Checks that a setting has `count` numbers, from `least` to a limit that keeps all arithmetic on them in range.
absl::Status check_per_axis(const char* name, const Sizes& values, int count, int64_t least);

/// The same for a setting that may have free sizes.
absl::Status check_sizes_per_axis(const char* name, const Sizes& values, int count, int64_t least);

/// How many windows fit along `axis` of `x`. It is an error if none does. The message calls one a `noun`.
absl::StatusOr<Dim> count_windows(const char* noun, const Window& window, const Shape& x, int axis);

/// Cuts `axis` of `x` into sliding windows, like PyTorch's unfold: [..., length, ...] becomes [..., count, size, ...],
/// where count = (length - size) / stride + 1. There is no padding and no dilation.
TensorRef windows(const TensorRef& x, int axis, int64_t size, int64_t stride);

}  // namespace lazuli
