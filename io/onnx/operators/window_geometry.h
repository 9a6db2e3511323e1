// The attributes that convolutions and pools share.
#pragma once

#include "lazuli/io/onnx/operators/call.h"

namespace lazuli::onnx_import {

/// Each list has a number for each spatial axis of the first input.
struct WindowGeometry {
  /// With the padding that "pads" gives, or that "auto_pad" gives a window which slides over that input.
  WindowGeometry(const Call& in, Sizes kernel_sizes);

  int axes() const { return static_cast<int>(kernel.size()); }
  int64_t span(int axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }
  bool is_automatic() const { return automatic.starts_with("SAME"); }
  /// Shares out `total` between the ends of an axis, as "auto_pad" says.
  void divide_padding(int axis, int64_t total);

  Sizes kernel;
  Sizes stride;
  Sizes dilation;
  Sizes before;
  Sizes after;
  std::string automatic;
};

/// An attribute of `count` numbers from `least`, which is also their default.
Sizes per_axis(const Call& in, const char* name, int count, int64_t least);

/// An image within a border along its spatial axes.
Value spatially_padded(const Value& x, Sizes before, Sizes after, double fill);

}  // namespace lazuli::onnx_import
