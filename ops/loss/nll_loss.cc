#include "lazuli/ops/loss/nll_loss.h"

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/rewrite.h"
#include "lazuli/ops/ops.h"

namespace lazuli {

TensorRef nll_loss(const Arg& log_probabilities, const Arg& labels, int64_t axis) {
  const auto shape_rule = [axis](Operands inputs) -> absl::StatusOr<TensorType> {
    LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat, DType::kI32}));
    LZ_ASSIGN_OR_RETURN(const int classes, resolve_fixed_axis(axis, inputs[0].shape()));
    LZ_RETURN_IF_ERROR(expect_shape("the labels", inputs[1], without_axis(inputs[0].shape(), classes)));
    return TensorType{inputs[0].type.dtype, inputs[1].shape()};
  };
  const auto rewrite = [axis](const Rewrite& in) {
    const TensorRef indices = reshape(in[1], with_axis(in[1].shape(), from_front(axis, in[0].shape()), 1));
    return 0 - reshape(gather(in[0], indices, axis), in[1].shape());
  };
  return add_composite("nll_loss", {{"axis", axis}}, {log_probabilities, labels}, shape_rule, rewrite);
}

}  // namespace lazuli
