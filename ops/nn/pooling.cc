// A pool is a reduction over the windows of an image, which are a view of the shape
// [n, output rows, window height, output columns, window width, channels]. So it reduces the axes 2 and 4.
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

TensorRef add_pool(const char* name, ReduceKind kind, const Arg& x, const PerAxis& size, const PoolOptions& options) {
  const PerAxis stride = options.stride.value_or(size);
  const auto pool = std::make_shared<Pool>(kind, size.for_axes(2), stride.for_axes(2), options.padding.for_axes(2));
  return add_composite(name, pool->attributes(), pool, {x});
}

TensorRef add_global_pool(const char* name, ReduceKind kind, const Arg& x, bool keepdims) {
  return add_composite(name, {{"keepdims", keepdims}}, std::make_shared<GlobalPool>(kind, keepdims), {x});
}

}  // namespace

absl::StatusOr<TensorType> Pool::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
  LZ_RETURN_IF_ERROR(check_per_axis("size", size_, 2, 1));
  LZ_RETURN_IF_ERROR(check_per_axis("stride", stride_, 2, 1));
  LZ_RETURN_IF_ERROR(check_per_axis("padding", padding_, 2, 0));
  LZ_RETURN_IF_ERROR(check_pooled_count(kind_, size_[0] * size_[1]));
  const Shape& x = inputs[0].shape();
  if (x.rank() != 4) return invalid("x must be [batch, channels, height, width], not %s", x.to_string());

  Sizes sizes = {x[0], x[1]};
  for (int axis = 0; axis < 2; ++axis) {
    const Window window = {size_[axis], stride_[axis], padding_[axis]};
    if (2 * window.padding > window.size)
      return invalid("padding of %d is more than half of a window of %d", window.padding, window.size);
    LZ_ASSIGN_OR_RETURN(const Dim count, count_windows("window", window, x, 2 + axis));
    sizes.push_back(count.size());
  }
  return TensorType{inputs[0].type.dtype, Shape(sizes)};
}

TensorRef Pool::windows_of(const TensorRef& image, double outside) const {
  Border border(4);
  border.before = border.after = {0, padding_[0], padding_[1], 0};
  const TensorRef padded = with_border(image, border, outside);

  const TensorRef column_windows = windows(padded, /*axis=*/2, size_[1], stride_[1]);
  return windows(column_windows, /*axis=*/1, size_[0], stride_[0]);
}

TensorRef Pool::maximum_of(const TensorRef& image) const {
  const TensorRef all = windows_of(image, -INFINITY);
  TensorRef order = precedence(all, {2, 4});

  // The padding must never get the gradient, not even when it ties with an element that is -inf. So its precedence is
  // made -inf, by adding the windows of a plane of zeros that is padded with -inf.
  if (padding_ != Sizes{0, 0}) {
    const TensorType plane = {image.dtype(), {1, image.shape()[1], image.shape()[2], 1}};
    order = order + windows_of(add_constant(*GraphData::of(image), 0, plane), -INFINITY);
  }
  return first_maximum(all, order, {2, 4});
}

TensorRef Pool::decompose(const Decomposition& node) const {
  const TensorRef image = channels_last(node[0]);
  const TensorRef pooled = kind_ == ReduceKind::kMax ? maximum_of(image) : mean(windows_of(image, 0), {2, 4});
  const Shape& result = node.type.shape;
  return channels_first(reshape(pooled, {result[0], result[2], result[3], result[1]}));
}

TensorRef max_pool2d(const Arg& x, const PerAxis& size, const PoolOptions& options) {
  return add_pool("max_pool2d", ReduceKind::kMax, x, size, options);
}
TensorRef avg_pool2d(const Arg& x, const PerAxis& size, const PoolOptions& options) {
  return add_pool("avg_pool2d", ReduceKind::kMean, x, size, options);
}
TensorRef global_max_pool(const Arg& x, bool keepdims) {
  return add_global_pool("global_max_pool", ReduceKind::kMax, x, keepdims);
}
TensorRef global_avg_pool(const Arg& x, bool keepdims) {
  return add_global_pool("global_avg_pool", ReduceKind::kMean, x, keepdims);
}

}  // namespace lazuli
