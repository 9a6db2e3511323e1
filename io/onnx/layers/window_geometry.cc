#include "lazuli/io/onnx/layers/window_geometry.h"

#include <algorithm>
#include <utility>

#include "lazuli/io/onnx/values/movement.h"
#include "lazuli/ops/shape/windows.h"

namespace lazuli::onnx_import {

WindowGeometry::WindowGeometry(const Call& in, Sizes kernel_sizes)
    : kernel(std::move(kernel_sizes)),
      stride(per_axis(in, "strides", axes(), 1)),
      dilation(per_axis(in, "dilations", axes(), 1)),
      before(per_axis(in, "pads", 2 * axes(), 0)),
      after(before.begin() + axes(), before.end()),
      auto_pad(in.text("auto_pad", "NOTSET")) {
  before.resize(axes());  // "pads" lists all the starts, and then all the ends.
  if (in[0].rank() < 3) refuse("%s has no spatial axis", in[0].shape().to_string());
  require(check_per_axis("the kernel's shape", kernel, in[0].rank() - 2, 1));
  if (auto_pad == "NOTSET") return;

  // SAME pads just enough for ceil(size / stride) windows, and VALID does not pad.
  for (int axis = 0; axis < axes(); ++axis) {
    const Dim size = in[0].size(2 + axis);
    const Dim last_start = (size - 1) / stride[axis] * stride[axis];
    const Dim overhang = max(last_start + dilated_size(axis) - size, 0);
    divide_padding(axis, pads_to_same_size() ? overhang : 0);
  }
}

void WindowGeometry::divide_padding(int axis, Dim total) {
  // The total is negative if a transposed convolution is asked for more than its full result. That extends the end.
  const Dim divided = max(total, 0);
  before[axis] = (auto_pad == "SAME_UPPER" ? divided / 2 : divided - divided / 2).size();
  after[axis] = (total - before[axis]).size();
}

Sizes per_axis(const Call& in, const char* name, int count, int64_t least) {
  auto values = in.get<Sizes>(name, Sizes(count, least));
  require(check_per_axis(name, values, count, least));
  return values;
}

Value spatially_padded(const Value& x, Sizes before, Sizes after, double fill) {
  before.insert(before.begin(), 2, 0);
  after.insert(after.begin(), 2, 0);
  return padded(x, before, after, scalar_value(x.graph(), x.type(), fill));
}

}  // namespace lazuli::onnx_import
