#include <algorithm>
#include <cmath>
#include <numeric>

#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/io/onnx/operators/window_geometry.h"

namespace lazuli::onnx_import {
namespace {

enum class Pooling : uint8_t { kMax, kMean };

struct Windows : WindowGeometry {
  explicit Windows(In in) : WindowGeometry(in, in.get<Sizes>("kernel_shape")), reach(after) {
    for (int axis = 0; axis < axes(); ++axis) {
      const int64_t end = before[axis] + in[0].size(2 + axis);
      const int64_t room = end + after[axis] - span(axis) + (in.flag("ceil_mode") ? stride[axis] - 1 : 0);
      if (room < 0) refuse("no window fits along axis %d of %s", 2 + axis, in[0].shape().to_string());
      int64_t last = room / stride[axis];
      if (in.flag("ceil_mode") && last * stride[axis] >= end) --last;  // It would start in the padding.
      counts.push_back(last + 1);
      reach[axis] = std::max(after[axis], last * stride[axis] + span(axis) - end);
    }
  }

  Sizes counts;
  /// The padding at the end, with what a last window takes beyond it.
  Sizes reach;
};

/// A copy of x that has the elements of each window along the spatial `axis` side by side, on a new axis after it.
Value side_by_side(const Value& x, const Windows& windows, int axis) {
  const auto source = [&](const Sizes& at) {
    return Number{static_cast<double>(at[0] * windows.stride[axis] + at[1] * windows.dilation[axis])};
  };
  const Shape places = {windows.counts[axis], windows.kernel[axis]};
  return gathered(x, Value::tabulate(x.graph(), Type::kInt64, places, source), 2 + axis);
}

Value pooled_by_axes(Pooling kind, Value x, const Windows& windows) {
  for (int axis = 0; axis < windows.axes(); ++axis) {
    const Value all = side_by_side(x, windows, axis);
    x = kind == Pooling::kMax ? max(all.tensor(), {3 + axis}) : mean(all.tensor(), {3 + axis});
  }
  return x;
}

/// A mean counts the padding as zeros.
Value pooled(Pooling kind, const Value& x, const Windows& windows) {
  const bool is_dense = std::ranges::count(windows.dilation, 1) == windows.axes();
  bool pads_itself = windows.axes() == 2 && is_dense && windows.before == windows.reach;
  for (int axis = 0; pads_itself && axis < 2; ++axis) pads_itself = 2 * windows.before[axis] <= windows.kernel[axis];
  const double outside = kind == Pooling::kMax ? -INFINITY : 0;
  const Value image = pads_itself ? x : spatially_padded(x, windows.before, windows.reach, outside);
  if (windows.axes() > 2 || !is_dense) return pooled_by_axes(kind, image, windows);

  const auto pool = kind == Pooling::kMax ? max_pool2d : avg_pool2d;
  Value y = image;
  if (windows.axes() == 2) {
    y = pool(image.tensor(), PerAxis(windows.kernel),
             {PerAxis(windows.stride), pads_itself ? PerAxis(windows.before) : 0});
  } else {
    y = pool(reshape(image.tensor(), with_axis(image.shape(), 2, 1)), {1, windows.kernel[0]}, {windows.stride[0]});
    y = reshaped(y, without_axis(y.shape(), 2));
  }
  for (int axis = 0; axis < windows.axes(); ++axis) y = sliced(y, 2 + axis, 0, windows.counts[axis]);
  return y;
}

Outputs average_pool(In in) {
  const Windows windows(in);
  const bool counts_padding = in.flag("count_include_pad");
  Value y = pooled(Pooling::kMean, in[0], windows);
  for (int axis = 0; axis < windows.axes(); ++axis) {
    const int64_t taps = windows.kernel[axis];
    const int64_t gap = windows.dilation[axis];
    const int64_t begin = counts_padding ? 0 : windows.before[axis];
    const int64_t end = windows.before[axis] + in[0].size(2 + axis) + (counts_padding ? windows.after[axis] : 0);
    const Value factors = Value::tabulate(in.graph, y.type(), {windows.counts[axis]}, [&](const Sizes& at) {
      const auto taps_before = [&](int64_t place) {
        return std::clamp<int64_t>((place - at[0] * windows.stride[axis] + gap - 1) / gap, 0, taps);
      };
      return Number{static_cast<double>(taps) / static_cast<double>(taps_before(end) - taps_before(begin))};
    });
    if (factors.uniform() != 1) y = binary(Opcode::kMul, y, along_axis(factors, 2 + axis, y.rank()));
  }
  return y;
}

/// The norm of a window is the norm of the norms of its rows. Each row is divided by its largest element, so that no
/// power overflows or vanishes.
Value norms_by_axes(Value x, const Windows& windows, double power) {
  for (int axis = 0; axis < windows.axes(); ++axis) {
    const TensorRef rows = side_by_side(x, windows, axis).tensor();
    const TensorRef largest = stop_gradient(max(abs(rows), {3 + axis}, /*keepdims=*/true));
    const TensorRef scale = where(where(largest > 0, largest < INFINITY, 0), largest, 1);
    const TensorRef total = sum(abs_pow(rows / scale, power), {3 + axis}, /*keepdims=*/true);
    const Value norms = scale * abs_pow(total, 1 / power);
    x = reshaped(norms, without_axis(norms.shape(), 3 + axis));
  }
  return x;
}

Outputs norm_pool(In in) {
  const Windows windows(in);
  const double power = in.number("p", 2);
  bool can_list_places = true;
  for (int axis = 0; axis < windows.axes(); ++axis)
    can_list_places &= can_be_known({windows.counts[axis], windows.kernel[axis]});
  if (can_list_places) return norms_by_axes(spatially_padded(in[0], windows.before, windows.reach, 0), windows, power);
  const double taps = std::accumulate(windows.kernel.begin(), windows.kernel.end(), 1.0, std::multiplies());
  return abs_pow(pooled(Pooling::kMean, abs_pow(in.tensor(0), power), windows).tensor() * taps, 1 / power);
}

// "storage_order" concerns only MaxPool's second output, which is refused.
constexpr auto kPools = std::to_array<Operator>({
    {"AveragePool", average_pool,
     "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"GlobalAveragePool", [](In in) -> Outputs { return global_avg_pool(in.tensor(0), /*keepdims=*/true); }},
    {"GlobalMaxPool", [](In in) -> Outputs { return global_max_pool(in.tensor(0), /*keepdims=*/true); }},
    {"LpPool", norm_pool,
     "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode dilations kernel_shape p pads strides"},
    {"MaxPool", [](In in) -> Outputs { return pooled(Pooling::kMax, in[0], Windows(in)); },
     "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode dilations kernel_shape pads storage_order strides"},
});

}  // namespace

std::span<const Operator> pool_operators() { return kPools; }

}  // namespace lazuli::onnx_import
