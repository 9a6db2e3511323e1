#include "lazuli/ops/reduction/argmax.h"

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/reduction/first_maximum.h"
#include "lazuli/ops/shape/batch_check.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {
namespace {

absl::Status check_axis_length(int64_t length) {
  if (length == 0) return invalid("an empty axis has no maximum");
  if (!is_less(kMaxRankedPositions, length)) return absl::OkStatus();
  return invalid("the axis has %d elements, and the limit is 2^24", length);
}

absl::Status check_samples_to_choose(int64_t batch) {
  return within("argmax", batch == 0 ? invalid("an empty batch has no maximum") : check_axis_length(batch));
}

class Argmax final : public Composite {
 public:
  Argmax(int64_t axis, bool keepdims) : axis_(axis), keepdims_(keepdims) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    LZ_ASSIGN_OR_RETURN(const TensorType maximum, Reduce(ReduceKind::kMax, {axis_}, keepdims_).result_type(inputs));
    const Shape& x = inputs[0].shape();
    LZ_RETURN_IF_ERROR(check_axis_length(x[from_front(axis_, x)]));
    return TensorType{DType::kI32, maximum.shape};
  }

  TensorRef decompose(const Decomposition& node) const override {
    const TensorRef& x = node[0];
    const TensorRef maximum = max(x, {axis_}, /*keepdims=*/true);
    TensorRef first = precedence_of_maximum(x, maximum, precedence(x, {axis_}), {axis_});

    // The size of the batch axis is known only at run time, so that is when it has to be checked.
    const bool runs_along_batch = x.shape().batched() && !first.shape().batched();
    if (runs_along_batch) first = with_batch_check(first, {{"", "argmax"}}, check_samples_to_choose);

    // A precedence is minus a position.
    return reshape(truncated(-first), node.type.shape);
  }

 private:
  int64_t axis_;
  bool keepdims_;
};

}  // namespace

TensorRef argmax(const Arg& x, int64_t axis, bool keepdims) {
  return add_composite("argmax", {{"axis", axis}, {"keepdims", keepdims}}, std::make_shared<Argmax>(axis, keepdims),
                       {x});
}

}  // namespace lazuli
