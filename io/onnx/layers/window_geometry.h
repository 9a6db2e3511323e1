// The attributes that convolutions and pools share: the size, stride, dilation and padding of a sliding window.
#pragma once

#include "lazuli/io/onnx/operators/call.h"

namespace lazuli::onnx_import {

/// Each list has one entry for each spatial axis of the first input. Spatial axis i is axis 2 + i of that tensor.
struct WindowGeometry {
  /// The padding comes from the attribute "pads", or is computed from "auto_pad" and the size of the first input.
  WindowGeometry(const Call& in, Sizes kernel_sizes);

  int axes() const { return static_cast<int>(kernel.size()); }
  /// The number of input elements from a window's first to its last.
  int64_t dilated_size(int axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }
  /// Whether auto_pad is SAME_UPPER or SAME_LOWER.
  bool pads_to_same_size() const { return auto_pad.starts_with("SAME"); }
  /// Divides `total` padding between the two ends of an axis. If it is odd, auto_pad says which end gets more.
  void divide_padding(int axis, Dim total);

  Sizes kernel;
  Sizes stride;
  Sizes dilation;
  /// The padding at the start and at the end of each axis. It may depend on the size of a free axis.
  Sizes before;
  Sizes after;
  std::string auto_pad;
};

/// Reads an attribute of `count` integers, each at least `least`, which is also their default.
Sizes per_axis(const Call& in, const char* name, int count, int64_t least);

/// The i32 sums of a convolution of bytes, with the node's attributes.
Value integer_convolution(const Call& in, const Value& x, const Value& weights, const Value& x_zero,
                          const Value& weights_zero);

/// Pads the spatial axes of an [n, c, ...] tensor.
Value spatially_padded(const Value& x, Sizes before, Sizes after, double fill);

}  // namespace lazuli::onnx_import
