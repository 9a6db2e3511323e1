// Pooling operators. The graph's pools have two or three spatial axes, no dilation, and symmetric padding. Other
// padding becomes a separate step, and other windows are gathered and reduced one axis at a time.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "lazuli/io/onnx/layers/window_geometry.h"
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

enum class Pooling : uint8_t { kMax, kMean };

struct PoolWindows : WindowGeometry {
  explicit PoolWindows(In in) : WindowGeometry(in, in.get<Sizes>("kernel_shape")), extended_after(after) {
    // With ceil_mode, a last window may overhang the padding, as long as it does not start in it.
    const bool rounds_up = in.flag("ceil_mode");
    for (int axis = 0; axis < axes(); ++axis) {
      const Dim input_end = in[0].size(2 + axis) + before[axis];
      const int64_t overhang = rounds_up ? stride[axis] - 1 : 0;
      const Dim latest_start = input_end + after[axis] + overhang - dilated_size(axis);
      if (is_less(latest_start, 0)) refuse("no window fits along axis %d of %s", 2 + axis, in[0].shape().to_string());

      Dim last_window = latest_start / stride[axis];
      if (rounds_up) {
        last_window = min(last_window, (input_end - 1) / stride[axis]);
        const Dim last_end = last_window * stride[axis] + dilated_size(axis);
        extended_after[axis] = max(after[axis], last_end - input_end).size();
      }
      counts.push_back(last_window + 1);
    }
  }

  /// The number of windows along each axis.
  std::vector<Dim> counts;
  /// The padding at the end of each axis, extended to cover a last window that overhangs it.
  Sizes extended_after;
};

/// Like torch.Tensor.unfold, this replaces a spatial axis of x, which is already padded, by [windows, kernel size].
Value unfolded(const Value& x, const PoolWindows& windows, int axis) {
  const Value starts = iota(x.graph(), windows.counts[axis]) * windows.stride[axis];
  const Value offsets = iota(x.graph(), windows.kernel[axis]) * windows.dilation[axis];
  return gathered(x, along_axis(starts, 0, 2) + offsets, 2 + axis);
}

Value pooled_axis_by_axis(Pooling kind, Value x, const PoolWindows& windows) {
  for (int axis = 0; axis < windows.axes(); ++axis) {
    const TensorRef elements = unfolded(x, windows, axis).tensor();
    const int kernel_axis = 3 + axis;
    x = kind == Pooling::kMax ? max(elements, {kernel_axis}) : mean(elements, {kernel_axis});
  }
  return x;
}

/// Whether the graph's pools accept this padding: it must be symmetric, and at most half a window.
bool has_native_padding(const PoolWindows& windows) {
  if (windows.axes() < 2 || windows.axes() > 3 || windows.before != windows.extended_after ||
      !Shape(windows.before).is_fixed())
    return false;
  return std::ranges::equal(windows.before, windows.kernel,
                            [](int64_t padding, int64_t size) { return 2 * padding <= size; });
}

/// A mean counts the padding as zeros.
Value pooled(Pooling kind, const Value& x, const PoolWindows& windows) {
  const bool is_dilated = std::ranges::count(windows.dilation, 1) != windows.axes();
  const bool pool_pads = !is_dilated && has_native_padding(windows);
  const double fill = kind == Pooling::kMax ? -INFINITY : 0;
  const Value image = pool_pads ? x : spatially_padded(x, windows.before, windows.extended_after, fill);
  if (windows.axes() > 3 || is_dilated) return pooled_axis_by_axis(kind, image, windows);

  auto pool = kind == Pooling::kMax ? max_pool2d : avg_pool2d;
  if (windows.axes() == 3) pool = kind == Pooling::kMax ? max_pool3d : avg_pool3d;
  Value y = image;
  if (windows.axes() > 1) {
    const PerAxis padding = pool_pads ? PerAxis(windows.before) : 0;
    y = pool(image.tensor(), PerAxis(windows.kernel), {PerAxis(windows.stride), padding});
  } else {
    // One spatial axis is an image of height 1.
    const TensorRef row_image = reshape(image.tensor(), with_axis(image.shape(), 2, 1));
    y = pool(row_image, {1, windows.kernel[0]}, {windows.stride[0]});
    y = reshaped(y, without_axis(y.shape(), 2));
  }

  // Drop a last window that starts in the padding.
  for (int axis = 0; axis < windows.axes(); ++axis) y = sliced(y, 2 + axis, 0, windows.counts[axis]);
  return y;
}

/// `pooled` divides by the whole kernel size, but ONNX divides by the number of elements that count. Padding counts
/// only with "count_include_pad", and the overhang of ceil_mode never does. Each axis corrects that with a factor per
/// window.
Outputs translate_average_pool(In in) {
  const PoolWindows windows(in);
  const bool counts_padding = in.flag("count_include_pad");
  Value y = pooled(Pooling::kMean, in[0], windows);

  for (int axis = 0; axis < windows.axes(); ++axis) {
    const int64_t kernel = windows.kernel[axis];
    const int64_t dilation = windows.dilation[axis];

    // The elements that count are [begin, end) of the padded axis.
    const Dim input_end = in[0].size(2 + axis) + windows.before[axis];
    const Dim begin = counts_padding ? 0 : windows.before[axis];
    const Dim end = counts_padding ? input_end + windows.after[axis] : input_end;
    if (begin == 0 && end == input_end + windows.extended_after[axis]) continue;

    const Value starts = iota(in.graph, windows.counts[axis]) * windows.stride[axis];
    const auto elements_before = [&](Dim position) {
      return clamped((size_value(in.graph, position + dilation - 1) - starts) / dilation, 0, kernel);
    };
    const Value counted = elements_before(end) - elements_before(begin);
    const Value factors = scalar_value(in.graph, y.type(), kernel) / cast_to(counted, y.type());
    if (factors.uniform() != 1) y = binary(Opcode::kMul, y, along_axis(factors, 2 + axis, y.rank()));
  }
  return y;
}

/// The p-norm of a window is the p-norm of the p-norms of its rows, so it can be taken one axis at a time. Each row is
/// first divided by its largest magnitude, so that no power overflows or underflows.
Value norms_axis_by_axis(Value x, const PoolWindows& windows, double power) {
  for (int axis = 0; axis < windows.axes(); ++axis) {
    const int kernel_axis = 3 + axis;
    const TensorRef rows = unfolded(x, windows, axis).tensor();

    const TensorRef largest = stop_gradient(max(abs(rows), {kernel_axis}, /*keepdims=*/true));
    const TensorRef is_usable = where(largest > 0, largest < INFINITY, 0);
    const TensorRef scale = where(is_usable, largest, 1);

    const TensorRef total = sum(abs_pow(rows / scale, power), {kernel_axis}, /*keepdims=*/true);
    const Value norms = scale * abs_pow(total, 1 / power);
    x = reshaped(norms, without_axis(norms.shape(), kernel_axis));
  }
  return x;
}

Outputs translate_lp_pool(In in) {
  const PoolWindows windows(in);
  const double power = in.number("p", 2);

  bool can_unfold = true;
  for (int axis = 0; axis < windows.axes(); ++axis)
    can_unfold &= !is_less(kMaxKnownElements, windows.counts[axis] * windows.kernel[axis]);
  if (can_unfold)
    return norms_axis_by_axis(spatially_padded(in[0], windows.before, windows.extended_after, 0), windows, power);

  // The table of indices would be too large, so take the root of an average pool of powers, without rescaling.
  const double kernel_elements = std::accumulate(windows.kernel.begin(), windows.kernel.end(), 1.0, std::multiplies());
  const Value mean_power = pooled(Pooling::kMean, abs_pow(in.tensor(0), power), windows);
  return abs_pow(mean_power.tensor() * kernel_elements, 1 / power);
}

/// For each window, the position in the flattened x of its first maximum.
Value positions_of_maxima(In in, const PoolWindows& windows) {
  const Shape& shape = in[0].shape();
  // With "storage_order", the spatial axes are counted with the first as the fastest.
  Sizes axes = integers_of(iota(in.graph, shape.rank()));
  if (in.flag("storage_order")) std::reverse(axes.begin() + 2, axes.end());
  Value positions = transposed(reshaped(iota(in.graph, shape.count()), transposed(in[0], axes).shape()), axes);

  Value x = spatially_padded(in[0], windows.before, windows.extended_after, -INFINITY);
  positions = spatially_padded(positions, windows.before, windows.extended_after, -1);
  for (int axis = windows.axes() - 1; axis >= 0; --axis) {
    const Value elements = unfolded(x, windows, axis);
    const Value first = argmax(elements.tensor(), 3 + axis, /*keepdims=*/true);
    const auto picked = [&](const Value& all) {
      return reshaped(gathered_elements(all, first, 3 + axis), without_axis(all.shape(), 3 + axis));
    };
    x = picked(elements);
    positions = picked(unfolded(positions, windows, axis));
  }
  return positions;
}

Outputs translate_max_pool(In in) {
  const PoolWindows windows(in);
  const Value& x = in[0];
  const Value floats = x.is_float() ? x : cast_to(x, Type::kFloat);  // Only bytes may be pooled, which are exact.
  if (!x.is_float() && size_of(dtype_of(x.type())) > 1) refuse("it takes floats or bytes");
  std::vector<Value> outputs = {cast_to(pooled(Pooling::kMax, floats, windows), x.type())};
  if (in.wants(1)) outputs.push_back(positions_of_maxima(in, windows));
  return outputs;
}

/// Puts each element at its position in the flattened result.
Outputs translate_max_unpool(In in) {
  const WindowGeometry window(in, in.get<Sizes>("kernel_shape"));
  Shape shape = in[0].shape();
  for (int axis = 0; axis < window.axes(); ++axis) {
    const Dim size = (shape.dim(2 + axis) - 1) * window.stride[axis] + window.kernel[axis] - window.before[axis] -
                     window.after[axis];
    shape = with_size(shape, 2 + axis, size);
  }
  if (in.has(2) && shape_from(in.sizes(2)) != shape)
    refuse("its output_shape is not %s, and ONNX and its runtimes disagree on what the indices then mean",
           shape.to_string());

  const Shape flat = {in[0].shape().count()};
  const TensorRef elements = reshaped(in[0], flat).tensor();
  const TensorRef positions = reshaped(in[1], flat).tensor();
  return reshape(index_scatter(zeros(in.graph, {shape.count()}, elements.dtype()), positions, elements, 0), shape);
}

constexpr auto kPools = std::to_array<Operator>({
    {"AveragePool", translate_average_pool,
     "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode count_include_pad dilations kernel_shape pads strides"},
    {"GlobalAveragePool", [](In in) -> Outputs { return global_avg_pool(in.tensor(0), /*keepdims=*/true); }},
    {"GlobalMaxPool", [](In in) -> Outputs { return global_max_pool(in.tensor(0), /*keepdims=*/true); }},
    {"LpPool", translate_lp_pool,
     "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode dilations kernel_shape p pads strides"},
    {"MaxPool", translate_max_pool,
     "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER ceil_mode dilations kernel_shape pads storage_order strides"},
    {"MaxUnpool", translate_max_unpool, "kernel_shape pads strides"},
});

}  // namespace

std::span<const Operator> pool_operators() { return kPools; }

}  // namespace lazuli::onnx_import
