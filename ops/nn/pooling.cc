// A pool is a reduction over the windows of an image, which are a view of the shape
// [n, output rows, window height, output columns, window width, channels]. So it reduces the axes 2 and 4, and for a
// volume 6.
#include "lazuli/ops/nn/pooling.h"

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/nn/composites.h"
#include "lazuli/ops/reduction/first_maximum.h"
#include "lazuli/ops/shape/border.h"
#include "lazuli/ops/shape/channels_last.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {
namespace {

/// A max pool numbers the elements of a window in floats, to find the first of equal maxima. That limits their count.
absl::Status check_pooled_count(ReduceKind kind, Dim count) {
  if (kind != ReduceKind::kMax || !is_less(kMaxRankedPositions, count)) return absl::OkStatus();
  return invalid("a window has %s elements, and the limit is 2^24", count.to_string());
}

class GlobalPool final : public Composite {
 public:
  GlobalPool(ReduceKind kind, bool keepdims) : kind_(kind), keepdims_(keepdims) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
    const Shape& x = inputs[0].shape();
    if (x.rank() < 3) return invalid("x must be [batch, channels, ...] with a spatial axis, not %s", x.to_string());
    const Dim values_in_channel = without_axis(without_axis(x, 0), 0).count();
    LZ_RETURN_IF_ERROR(check_pooled_count(kind_, values_in_channel));

    Sizes sizes = {x[0], x[1]};
    if (keepdims_) sizes.resize(x.rank(), 1);
    return TensorType{inputs[0].type.dtype, Shape(sizes)};
  }

  TensorRef decompose(const Decomposition& node) const override {
    const TensorRef& x = node[0];
    std::vector<int64_t> axes;
    for (int axis = 2; axis < x.shape().rank(); ++axis) axes.push_back(axis);
    const TensorRef pooled = kind_ == ReduceKind::kMax ? first_maximum(x, precedence(x, axes), axes) : mean(x, axes);
    return reshape(pooled, node.type.shape);
  }

 private:
  ReduceKind kind_;
  bool keepdims_;
};

TensorRef add_pool(const char* name, ReduceKind kind, int axes, const Arg& x, const PerAxis& size,
                   const PoolOptions& options) {
  const PerAxis stride = options.stride.value_or(size);
  const auto pool =
      std::make_shared<Pool>(kind, axes, size.for_axes(axes), stride.for_axes(axes), options.padding.for_axes(axes));
  return add_composite(name, pool->attributes(), pool, {x});
}

TensorRef add_global_pool(const char* name, ReduceKind kind, const Arg& x, bool keepdims) {
  return add_composite(name, {{"keepdims", keepdims}}, std::make_shared<GlobalPool>(kind, keepdims), {x});
}

}  // namespace

absl::StatusOr<TensorType> Pool::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
  LZ_RETURN_IF_ERROR(check_per_axis("size", size_, axes_, 1));
  LZ_RETURN_IF_ERROR(check_per_axis("stride", stride_, axes_, 1));
  LZ_RETURN_IF_ERROR(check_per_axis("padding", padding_, axes_, 0));
  LZ_RETURN_IF_ERROR(check_pooled_count(kind_, Shape(size_).count()));
  const Shape& x = inputs[0].shape();
  if (x.rank() != axes_ + 2)
    return invalid("x must be [batch, channels, %sheight, width], not %s", axes_ == 3 ? "depth, " : "", x.to_string());

  Sizes sizes = {x[0], x[1]};
  for (int axis = 0; axis < axes_; ++axis) {
    const Window window = {size_[axis], stride_[axis], padding_[axis]};
    if (2 * window.padding > window.size)
      return invalid("padding of %d is more than half of a window of %d", window.padding, window.size);
    LZ_ASSIGN_OR_RETURN(const Dim count, count_windows("window", window, x, 2 + axis));
    sizes.push_back(count.size());
  }
  return TensorType{inputs[0].type.dtype, Shape(sizes)};
}

std::vector<int64_t> Pool::window_axes() const {
  std::vector<int64_t> axes(axes_);
  for (int axis = 0; axis < axes_; ++axis) axes[axis] = 2 + 2 * axis;
  return axes;
}

TensorRef Pool::windows_of(const TensorRef& image, double outside) const {
  Border border(axes_ + 2);
  for (int axis = 0; axis < axes_; ++axis) border.before[1 + axis] = border.after[1 + axis] = padding_[axis];
  TensorRef all = with_border(image, border, outside);
  for (int axis = axes_ - 1; axis >= 0; --axis) all = windows(all, 1 + axis, size_[axis], stride_[axis]);
  return all;
}

TensorRef Pool::maximum_of(const TensorRef& image) const {
  const TensorRef all = windows_of(image, -INFINITY);
  TensorRef order = precedence(all, window_axes());

  // The padding must never get the gradient, not even when it ties with an element that is -inf. So its precedence is
  // made -inf, by adding the windows of a plane of zeros that is padded with -inf.
  const bool has_padding = padding_ != Sizes(axes_, 0);
  if (has_padding) {
    const TensorType plane = {image.dtype(), with_size(with_size(image.shape(), 0, 1), axes_ + 1, 1)};
    order = order + windows_of(add_constant(*GraphData::of(image), 0, plane), -INFINITY);
  }
  return first_maximum(all, order, window_axes(), has_padding);
}

TensorRef Pool::decompose(const Decomposition& node) const {
  const TensorRef image = channels_last(node[0]);
  const TensorRef pooled = kind_ == ReduceKind::kMax ? maximum_of(image) : mean(windows_of(image, 0), window_axes());
  const Shape& result = node.type.shape;
  return channels_first(reshape(pooled, with_axis(without_axis(result, 1), axes_ + 1, result[1])));
}

TensorRef max_pool3d(const Arg& x, const PerAxis& size, const PoolOptions& options) {
  return add_pool("max_pool3d", ReduceKind::kMax, 3, x, size, options);
}

TensorRef avg_pool3d(const Arg& x, const PerAxis& size, const PoolOptions& options) {
  return add_pool("avg_pool3d", ReduceKind::kMean, 3, x, size, options);
}

TensorRef max_pool2d(const Arg& x, const PerAxis& size, const PoolOptions& options) {
  return add_pool("max_pool2d", ReduceKind::kMax, 2, x, size, options);
}
TensorRef avg_pool2d(const Arg& x, const PerAxis& size, const PoolOptions& options) {
  return add_pool("avg_pool2d", ReduceKind::kMean, 2, x, size, options);
}
TensorRef global_max_pool(const Arg& x, bool keepdims) {
  return add_global_pool("global_max_pool", ReduceKind::kMax, x, keepdims);
}
TensorRef global_avg_pool(const Arg& x, bool keepdims) {
  return add_global_pool("global_avg_pool", ReduceKind::kMean, x, keepdims);
}

}  // namespace lazuli
