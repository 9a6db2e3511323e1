#include "lazuli/ops/loss/accuracy.h"

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/elementwise/compare.h"
#include "lazuli/ops/indexing/gather.h"
#include "lazuli/ops/loss/composites.h"
#include "lazuli/ops/reduction/argmax.h"
#include "lazuli/ops/reduction/first_maximum.h"
#include "lazuli/ops/shape/positions.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {

absl::StatusOr<TensorType> Accuracy::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat, DType::kI32}));
  const Shape& scores = inputs[0].shape();
  LZ_ASSIGN_OR_RETURN(const int classes, resolve_sample_axis(-1, scores));
  if (scores[classes] > kMaxRankedPositions)
    return invalid("the axis has %d elements, and the limit is 2^24", scores[classes]);

  LZ_RETURN_IF_ERROR(expect_shape("the labels", inputs[1], without_axis(scores, classes)));
  return TensorType{inputs[0].type.dtype, inputs[1].shape()};
}

TensorRef Accuracy::decompose(const Decomposition& node) const {
  const TensorRef& scores = node[0];
  const TensorRef& labels = node[1];
  const TensorRef classes = positions(scores.graph(), {last_size(scores.shape())});
  const TensorRef is_guess = equal(classes, argmax(scores, -1, /*keepdims=*/true));

  // Comparing the guess with the label would be simpler, but a gather also checks that each label is in range.
  const Shape column = with_axis(labels.shape(), labels.shape().rank(), 1);
  const TensorRef is_right = gather(is_guess, reshape(labels, column), -1);
  return cast(reshape(is_right, labels.shape()), scores.dtype());
}

TensorRef accuracy(const Arg& scores, const Arg& labels) {
  return add_indexed_composite(1, "accuracy", {}, std::make_shared<Accuracy>(), {scores, labels});
}

}  // namespace lazuli
