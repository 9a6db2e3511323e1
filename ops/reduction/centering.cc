#include "lazuli/ops/reduction/centering.h"

#include <algorithm>
#include <cmath>

#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/shape/broadcast.h"
#include "lazuli/ops/shape/channels_last.h"

namespace lazuli {
namespace {

/// Whether broadcasting brings each element of x together with the mean that it is a part of.
bool is_own_mean(const Node& average, const TensorRef& x) {
  if (!is_operation(average, "mean") || average.inputs[0] != GraphData::node_of(x)) return false;
  const int removed_axes = x.shape().rank() - average.type.shape.rank();
  const auto axes = std::ranges::find(average.operation->attributes, "axes", &Attributes::value_type::first);
  const auto is_leading = [&](int64_t axis) { return from_front(axis, x.shape()) < removed_axes; };
  return removed_axes == 0 || std::ranges::all_of(std::get<Sizes>(axes->second), is_leading);
}

}  // namespace

TensorRef centered(const TensorRef& x, const TensorRef& rough_mean, const TensorRef& error) {
  const auto formula = make_formula("Centered", "", 3, x.dtype(), [](const Point& point) {
    // Beside an infinity there is nothing to correct, and the error is NaN.
    return (point[0] - point[1]) - where(abs(point[2]) < INFINITY, point[2], 0);
  });
  const auto gradient = [](const Backward& backward) {
    if (backward.which == 0) return backward.gradient;
    return backward.which == 1 ? -sum_to(backward.gradient, backward.input().shape()) : TensorRef();
  };
  return add_elementwise({kCentered, {}, formula, gradient}, {x, rough_mean, error});
}

TensorRef recognize_centering(const Rewrite& in) {
  const Node average = GraphData::node_behind(in[1]);  // A copy: the graph grows below.
  if (!is_own_mean(average, in[0])) return {};
  const TensorRef offsets = add_detached("Offsets", "", in[0].dtype(), {in[0], in[1]},
                                         [](const Point& point) { return point[0] - point[1]; });
  return centered(in[0], in[1], add_node(*average.operation, {offsets}));
}

}  // namespace lazuli
