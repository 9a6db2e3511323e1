#include "lazuli/compiler/passes/correct_centering.h"

#include <algorithm>
#include <cmath>

#include "lazuli/compiler/rewrite/operation_patterns.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/reduction/centering.h"
#include "lazuli/ops/reduction/reduce.h"

namespace lazuli {
namespace {

/// Whether broadcasting pairs each element with the mean that it is a part of. Broadcasting aligns the last axes, so a
/// mean that drops its axes does so only if those are the first ones.
bool broadcasts_back(const TensorRef& average) {
  const Reduce& reduce = *operation_as<Reduce>(average);
  const Shape whole = GraphData::input_of(average, 0).shape();
  const auto is_leading = [&](int64_t axis) { return from_front(axis, whole) < std::ssize(reduce.axes()); };
  return reduce.keepdims() || std::ranges::all_of(reduce.axes(), is_leading);
}

TensorRef subtract_exact_mean(const TensorRef& x, const TensorRef& rough_mean) {
  const auto difference = [](const Point& point) { return point[0] - point[1]; };
  const TensorRef offsets = add_detached("Offsets", {}, x.dtype(), {x, rough_mean}, difference);

  // If the values include an infinity, the error is NaN, and there is nothing to correct.
  const auto if_finite = [](const Point& point) { return where(abs(point[0]) < INFINITY, point[0], 0); };
  return centered(x, rough_mean,
                  add_detached("IfFinite", {}, x.dtype(), {with_inputs(rough_mean, {offsets})}, if_finite));
}

}  // namespace

absl::StatusOr<Computation> correct_centering(const Computation& source, const CompileMode& /*mode*/) {
  const m::Variable x;
  const m::Variable average;
  const m::Pattern centering = m::sub(x, m::mean(x).where(broadcasts_back).as(average));

  if (!centering.occurs_in(source.graph)) return source;
  return GraphRewriter(source).run([&](const TensorRef& node) {
    const std::optional<m::Match> found = centering.match(node);
    return found ? subtract_exact_mean((*found)[x], (*found)[average]) : TensorRef();
  });
}

}  // namespace lazuli
