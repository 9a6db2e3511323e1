#include "lazuli/ops/reduction/argmax.h"

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/rewrite.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/ops.h"
#include "lazuli/ops/reduction/first_maximum.h"

namespace lazuli {
namespace {

absl::Status check_places(int64_t count) {
  return count <= kMaxPlaces ? absl::OkStatus() : invalid("the axis has %d elements, and the limit is 2^24", count);
}

absl::Status check_samples_to_choose(int64_t batch) {
  return within("argmax", batch == 0 ? invalid("an empty batch has no maximum") : check_places(batch));
}

absl::StatusOr<TensorType> argmax_type(Operands inputs, int64_t axis, bool keepdims) {
  LZ_ASSIGN_OR_RETURN(const TensorType maximum, Reduce(ReduceKind::kMax, {axis}, keepdims).result_type(inputs));
  LZ_RETURN_IF_ERROR(check_places(inputs[0].shape()[from_front(axis, inputs[0].shape())]));
  return TensorType{DType::kI32, maximum.shape};
}

}  // namespace

TensorRef argmax(const Arg& x, int64_t axis, bool keepdims) {
  const auto rewrite = [axis](const Rewrite& in) {
    TensorRef first = precedence_of_maximum(in[0], max(in[0], {axis}, true), precedence(in[0], {axis}), {axis});
    if (in[0].shape().batched() && !first.shape().batched())
      first = with_batch_check(first, "argmax", check_samples_to_choose);
    return reshape(truncated(-first), in.node.type.shape);
  };
  return add_composite(
      "argmax", {{"axis", axis}, {"keepdims", keepdims}}, {x},
      [=](Operands inputs) { return argmax_type(inputs, axis, keepdims); }, rewrite);
}

TensorRef accuracy(const Arg& scores, const Arg& labels) {
  const auto shape_rule = [](Operands inputs) -> absl::StatusOr<TensorType> {
    LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat, DType::kI32}));
    LZ_RETURN_IF_ERROR(resolve_fixed_axis(-1, inputs[0].shape()).status());
    LZ_ASSIGN_OR_RETURN(const TensorType guesses, argmax_type(inputs.first(1), -1, false));
    LZ_RETURN_IF_ERROR(expect_shape("the labels", inputs[1], guesses.shape));
    return TensorType{inputs[0].type.dtype, guesses.shape};
  };
  const auto rewrite = [](const Rewrite& in) {
    const Shape column = with_size(in[0].shape(), in[0].shape().rank() - 1, 1);
    const TensorRef is_guess = equal(positions(in[0].graph(), {last_size(in[0].shape())}), argmax(in[0], -1, true));
    // Unlike a comparison, the gather checks the labels.
    return cast(reshape(gather(is_guess, reshape(in[1], column), -1), in[1].shape()), in[0].dtype());
  };
  return add_composite("accuracy", {}, {scores, labels}, shape_rule, rewrite);
}

}  // namespace lazuli
