#include "lazuli/ops/loss/mean_over_labels.h"

#include "lazuli/base/status.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/compare.h"
#include "lazuli/ops/loss/composites.h"
#include "lazuli/ops/loss/objective.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli {

absl::StatusOr<TensorType> MeanOverLabels::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat, DType::kI32}));
  LZ_RETURN_IF_ERROR(expect_shape("the labels", inputs[1], inputs[0].shape()));
  return TensorType{inputs[0].type.dtype, {}};
}

TensorRef MeanOverLabels::decompose(const Decomposition& node) const {
  const TensorRef& x = node[0];
  const TensorRef& labels = node[1];
  const TensorRef total = sum_to(where(labels >= 0, x, 0), {});
  return total / maximum(count_labels(labels, x.dtype()), 1);
}

TensorRef mean_over_labels(const Arg& x, const Arg& labels) {
  return add_indexed_composite(1, "mean_over_labels", {}, std::make_shared<MeanOverLabels>(), {x, labels});
}

}  // namespace lazuli
