#include "lazuli/ops/loss/mean_over_labels.h"

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/rewrite.h"
#include "lazuli/ops/loss/objective.h"
#include "lazuli/ops/ops.h"
#include "lazuli/ops/shape/broadcast.h"

namespace lazuli {

TensorRef mean_over_labels(const Arg& x, const Arg& labels) {
  const auto shape_rule = [](Operands inputs) -> absl::StatusOr<TensorType> {
    LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat, DType::kI32}));
    LZ_RETURN_IF_ERROR(expect_shape("the labels", inputs[1], inputs[0].shape()));
    return TensorType{inputs[0].type.dtype, {}};
  };
  const auto rewrite = [](const Rewrite& in) {
    const TensorRef total = sum_to(where(in[1] >= 0, in[0], 0), {});
    return total / maximum(count_labels(in[1], in[0].dtype()), 1);
  };
  return add_composite("mean_over_labels", {}, {x, labels}, shape_rule, rewrite);
}

}  // namespace lazuli
