#include "lazuli/ops/loss/nll_loss.h"

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/indexing/gather.h"
#include "lazuli/ops/loss/composites.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {

absl::StatusOr<TensorType> NllLoss::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat, DType::kI32}));
  LZ_ASSIGN_OR_RETURN(const int classes, resolve_sample_axis(axis_, inputs[0].shape()));
  LZ_RETURN_IF_ERROR(expect_shape("the labels", inputs[1], without_axis(inputs[0].shape(), classes)));
  return TensorType{inputs[0].type.dtype, inputs[1].shape()};
}

TensorRef NllLoss::decompose(const Decomposition& node) const {
  const TensorRef& log_probabilities = node[0];
  const TensorRef& labels = node[1];
  const int classes = from_front(axis_, log_probabilities.shape());
  const TensorRef indices = reshape(labels, with_axis(labels.shape(), classes, 1));

  // Subtracting from 0 gives an absent label +0, where negating would give it -0.
  return 0 - reshape(gather(log_probabilities, indices, axis_), labels.shape());
}

TensorRef nll_loss(const Arg& log_probabilities, const Arg& labels, int64_t axis) {
  return add_indexed_composite(1, "nll_loss", {{"axis", axis}}, std::make_shared<NllLoss>(axis),
                               {log_probabilities, labels});
}

}  // namespace lazuli
