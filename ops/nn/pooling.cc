// A pool is a reduction over a view of windows, [n, rows, window height, columns, window width, channels].
#include "lazuli/ops/nn/pooling.h"

#include <cmath>
#include <numeric>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/builtin.h"
#include "lazuli/ops/nn/late_activation.h"
#include "lazuli/ops/ops.h"
#include "lazuli/ops/reduction/first_maximum.h"
#include "lazuli/ops/shape/border.h"
#include "lazuli/ops/shape/channels_last.h"
#include "lazuli/ops/shape/windows.h"

namespace lazuli {
namespace {

absl::Status check_pooled_count(ReduceKind kind, int64_t count) {
  if (kind != ReduceKind::kMax || count <= kMaxPlaces) return absl::OkStatus();
  return invalid("a window has %d elements, and the limit is 2^24", count);
}

/// The maximum over `axes`, which stay. Its gradient goes to the element of the highest `order`, a precedence.
TensorRef max_by_precedence(const TensorRef& x, const TensorRef& order, const std::vector<int64_t>& axes) {
  // A rule may not hold a TensorRef. It is called in this same graph, where the number finds the node.
  const auto gradient = [axes, order = GraphData::node_of(order)](const Backward& backward) {
    const TensorRef places = GraphData::of(backward.output)->ref(order);
    const TensorRef first = precedence_of_maximum(backward.input(), backward.output, places, axes);
    return where(equal(places, first), backward.gradient, 0);
  };
  return add_builtin(std::make_shared<Reduce>(ReduceKind::kMax, axes, /*keepdims=*/true), {x}, gradient);
}

struct Pool {
  ReduceKind kind;
  Sizes size;
  Sizes stride;
  Sizes padding;

  absl::StatusOr<TensorType> result_type(Operands inputs) const {
    LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
    LZ_RETURN_IF_ERROR(check_per_axis("size", size, 2, 1));
    LZ_RETURN_IF_ERROR(check_per_axis("stride", stride, 2, 1));
    LZ_RETURN_IF_ERROR(check_per_axis("padding", padding, 2, 0));
    LZ_RETURN_IF_ERROR(check_pooled_count(kind, size[0] * size[1]));
    const Shape& x = inputs[0].shape();
    if (x.rank() != 4) return invalid("x must be [batch, channels, height, width], not %s", x.to_string());
    Sizes sizes = {x[0], x[1]};
    for (int axis = 0; axis < 2; ++axis) {
      if (2 * padding[axis] > size[axis])
        return invalid("padding of %d is more than half of a window of %d", padding[axis], size[axis]);
      LZ_ASSIGN_OR_RETURN(sizes.emplace_back(),
                          count_windows("window", {size[axis], stride[axis], padding[axis]}, x, 2 + axis));
    }
    return TensorType{inputs[0].type.dtype, Shape(sizes)};
  }

  TensorRef windows_of(const TensorRef& image, double outside) const {
    Border border(4);
    border.before = border.after = {0, padding[0], padding[1], 0};
    return windows(windows(with_border(image, border, outside), 2, size[1], stride[1]), 1, size[0], stride[0]);
  }

  TensorRef maximum_of(const TensorRef& image) const {
    const TensorRef all = windows_of(image, -INFINITY);
    TensorRef order = precedence(all, {2, 4});
    if (padding != Sizes{0, 0}) {  // It must lose even to an element that is -inf.
      const TensorType plane = {image.dtype(), {1, image.shape()[1], image.shape()[2], 1}};
      order = order + windows_of(add_constant(*GraphData::of(image), 0, plane), -INFINITY);
    }
    return max_by_precedence(all, order, {2, 4});
  }

  TensorRef rewrite(const Rewrite& in) const {
    const TensorRef image = channels_last(in[0]);
    const Shape& result = in.node.type.shape;
    const auto pool = [&](const TensorRef& x) {
      const TensorRef pooled = kind == ReduceKind::kMax ? maximum_of(x) : mean(windows_of(x, 0), {2, 4});
      return reshape(pooled, {result[0], result[2], result[3], result[1]});
    };
    const bool may_reorder = kind == ReduceKind::kMax && in.context.mode().optimize;
    const TensorRef reordered = may_reorder ? activate_after_pool(in.context, image, pool) : TensorRef();
    return channels_first(reordered.valid() ? reordered : pool(image));
  }
};

TensorRef add_pool(const char* name, ReduceKind kind, const Arg& x, const PerAxis& size, const PoolOptions& options) {
  const Pool pool = {kind, size.for_axes(2), options.stride.value_or(size).for_axes(2), options.padding.for_axes(2)};
  return add_composite(name, {{"size", pool.size}, {"stride", pool.stride}, {"padding", pool.padding}}, {x},
                       std::bind_front(&Pool::result_type, pool), std::bind_front(&Pool::rewrite, pool));
}

TensorRef add_global_pool(const char* name, ReduceKind kind, const Arg& x, bool keepdims) {
  const auto shape_rule = [=](Operands inputs) -> absl::StatusOr<TensorType> {
    LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
    const Shape& shape = inputs[0].shape();
    if (shape.rank() < 3)
      return invalid("x must be [batch, channels, ...] with a spatial axis, not %s", shape.to_string());
    LZ_RETURN_IF_ERROR(check_pooled_count(kind, dense_strides(shape)[1]));
    Sizes sizes = {shape[0], shape[1]};
    if (keepdims) sizes.resize(shape.rank(), 1);
    return TensorType{inputs[0].type.dtype, Shape(sizes)};
  };
  const auto rewrite = [kind](const Rewrite& in) {
    const AsItLies image(in[0]);
    std::vector<int64_t> axes;
    for (int axis = 2; axis < in[0].shape().rank(); ++axis) axes.push_back(image.axis(axis));
    const TensorRef& all = image.tensor();
    return reshape(kind == ReduceKind::kMax ? max_by_precedence(all, precedence(all, axes), axes) : mean(all, axes),
                   in.node.type.shape);
  };
  return add_composite(name, {{"keepdims", keepdims}}, {x}, shape_rule, rewrite);
}

}  // namespace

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
