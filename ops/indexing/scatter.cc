#include "lazuli/ops/indexing/scatter.h"

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/elementwise/compare.h"
#include "lazuli/ops/indexing/gather.h"
#include "lazuli/ops/indexing/scatter_on_host.h"
#include "lazuli/ops/shape/border.h"
#include "lazuli/ops/shape/broadcast.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {
namespace {

/// A list, as a tensor of `rank` that runs along `axis`.
TensorRef list_along(const TensorRef& list, int axis, int rank) {
  return reshape(list, with_size(Shape(Sizes(rank, 1)), axis, list.shape().dim(0)));
}

/// `x` with `fill` at the ends of all axes but `axis`, up to the sizes of `target`.
TensorRef grown_to(const TensorRef& x, const Shape& target, int axis, double fill) {
  if (x.shape() == with_size(target, axis, x.shape().dim(axis))) return x;
  Border border(target.rank());
  for (int other = 0; other < target.rank(); ++other) {
    if (other != axis && target[other] != kBatch) border.after[other] = target[other] - x.shape()[other];
  }
  return with_border(x, border, fill);
}

TensorRef reduced(const TensorRef& x, const TensorRef& indices, const TensorRef& updates, int axis,
                  ScatterReduction reduction);

TensorRef extremum_gradient(const Backward& backward, int axis) {
  const TensorRef& indices = backward.inputs[1];
  const DType dtype = backward.output.dtype();
  const TensorRef x_wins = equal(backward.inputs[0], backward.output);
  const TensorRef update_wins = equal(backward.inputs[2], gather(backward.output, indices, axis));
  const TensorRef winners =
      cast(x_wins, dtype) + add_gather_backward(cast(update_wins, dtype), indices, {axis}, backward.output.shape());
  const TensorRef share = backward.gradient / maximum(winners, 1);
  return backward.which == 0 ? where(x_wins, share, 0) : where(update_wins, gather(share, indices, axis), 0);
}

/// Each factor's gradient has the product of the others. Zeros are counted apart, so that nothing is divided by one.
TensorRef product_gradient(const Backward& backward, int axis) {
  const TensorRef& indices = backward.inputs[1];
  const TensorRef& updates = backward.inputs[2];
  if (backward.which == 0) return reduced(backward.gradient, indices, updates, axis, ScatterReduction::kMul);

  const TensorRef is_zero = cast(equal(updates, 0), updates.dtype());
  const TensorRef factors = where(is_zero, 1, updates);
  const TensorRef product =
      reduced(backward.inputs[0] * backward.gradient, indices, factors, axis, ScatterReduction::kMul);
  const TensorRef zeros = gather(add_gather_backward(is_zero, indices, {axis}, product.shape()), indices, axis);
  return where(zeros > is_zero, 0, gather(product, indices, axis) / factors);
}

TensorRef reduced(const TensorRef& x, const TensorRef& indices, const TensorRef& updates, int axis,
                  ScatterReduction reduction) {
  return reduce_on_host(x, indices, updates, axis, reduction, [=](const Backward& backward) {
    return reduction == ScatterReduction::kMul ? product_gradient(backward, axis) : extremum_gradient(backward, axis);
  });
}

/// Inputs: x, indices, updates.
class Scatter final : public Composite {
 public:
  Scatter(GatherForm form, ScatterReduction reduction) : form_(form), reduction_(reduction) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_ASSIGN_OR_RETURN(const TensorType named, Gather(form_).result_type(inputs.first(2)));
    if (inputs[2].type != named)
      return invalid("the updates must be %s, not %s", named.to_string(), inputs[2].type.to_string());
    return inputs[0].type;
  }

  TensorRef decompose(const Decomposition& node) const override {
    const TensorRef& x = node[0];
    TensorRef indices = node[1];
    TensorRef updates = node[2];
    const Shape shape = x.shape();
    const int axis = from_front(form_.axis, shape);
    if (updates.shape().count() == 0) return x;
    if (reduction_ == ScatterReduction::kAdd && is_float(x.dtype()))
      return x + add_gather_backward(updates, indices, form_, shape);

    if (!form_.shares_indices) {
      indices = grown_to(indices, shape, axis, -1);
      updates = grown_to(updates, shape, axis, 0);
    }
    if (reduction_ != ScatterReduction::kNone) {
      if (form_.shares_indices) indices = broadcast_to(list_along(indices, axis, shape.rank()), updates.shape());
      return reduced(x, indices, updates, axis, reduction_);
    }

    // With the indices inverted, it is a gather. So only they go to the host.
    const TensorRef writers = last_writers(indices, form_.shares_indices ? 0 : axis, shape[axis]);
    const TensorRef is_written = (form_.shares_indices ? list_along(writers, axis, shape.rank()) : writers) >= 0;
    return where(is_written, add_gather(updates, writers, form_), x);
  }

 private:
  GatherForm form_;
  ScatterReduction reduction_;
};

TensorRef add_scatter(const Arg& x, const Arg& indices, const Arg& updates, GatherForm form,
                      ScatterReduction reduction) {
  const Shape shape = x.tensor().shape();
  const bool is_along_first_axis = from_front(form.axis, shape) == 0;
  const bool updates_are_batched = updates.tensor().shape().batched();
  Operation operation = {
      .name = form.shares_indices ? "index_scatter" : "scatter",
      .attributes = {{"axis", form.axis}, {"reduction", kScatterReductionNames[static_cast<size_t>(reduction)]}},
      .composite = std::make_shared<Scatter>(form, reduction),
      .crosses_samples =
          is_along_first_axis ? shape.batched() || updates_are_batched : shape.batched() != updates_are_batched};
  return add_indexed(1, std::move(operation), {x, indices, updates});
}

}  // namespace

TensorRef scatter(const Arg& x, const Arg& indices, const Arg& updates, int64_t axis, ScatterReduction reduction) {
  return add_scatter(x, indices, updates, {axis, false}, reduction);
}

TensorRef index_scatter(const Arg& x, const Arg& indices, const Arg& updates, int64_t axis,
                        ScatterReduction reduction) {
  return add_scatter(x, indices, updates, {axis, true}, reduction);
}

}  // namespace lazuli
