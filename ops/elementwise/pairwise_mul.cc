#include "lazuli/ops/elementwise/pairwise_mul.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/shape/concat.h"

namespace lazuli {
namespace {

absl::StatusOr<Shape> half_of(const Shape& x) {
  const Dim size = last_size(x);
  if ((x.rank() == 1 && x.batched()) || is_less(0, size % 2))
    return invalid("the last axis of %s must have an even size", x.to_string());
  return with_size(x, x.rank() - 1, size / 2);
}

Scalar product(std::span<const Scalar> factors) { return factors[0] * factors[1]; }

TensorRef first_half(const TensorRef& x) { return slice(x, -1, 0, last_size(x.shape()) / 2); }
TensorRef second_half(const TensorRef& x) { return slice(x, -1, last_size(x.shape()) / 2, last_size(x.shape())); }

TensorRef pairwise_mul_backward(const TensorRef& x, const TensorRef& gradient) {
  // The result is linear in both inputs, which gives the second derivatives.
  const auto second_gradient = [](const Backward& backward) {
    const TensorRef& g = backward.gradient;
    if (backward.which == 0) return pairwise_mul_backward(g, backward.inputs[1]);
    const TensorRef& factors = backward.inputs[0];
    return first_half(g) * second_half(factors) + second_half(g) * first_half(factors);
  };
  return add_builtin(std::make_shared<PairwiseMulBackward>(), {x, gradient}, second_gradient);
}

}  // namespace

absl::StatusOr<TensorType> PairwiseMul::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
  LZ_ASSIGN_OR_RETURN(const Shape half, half_of(inputs[0].shape()));
  return TensorType{inputs[0].type.dtype, half};
}

void PairwiseMul::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  recorder.map(output.shape(), {dense_view(inputs[0]), dense_view(inputs[0], last_size(output.shape()))},
               dense_view(output), product);
}

PairwiseMulBackward::PairwiseMulBackward(int64_t offset)
    : DeviceOperation("PairwiseMulBackward", Attributes{{"offset", offset}}), offset_(offset) {}

absl::StatusOr<TensorType> PairwiseMulBackward::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat, kAnyFloat}));
  LZ_ASSIGN_OR_RETURN(const Shape half, half_of(inputs[0].shape()));
  const int64_t width = last_size(inputs[1].shape());
  LZ_RETURN_IF_ERROR(expect_shape("the gradient", inputs[1], with_size(half, half.rank() - 1, width)));
  if (offset_ < 0 || width < last_size(half) || offset_ > width - last_size(half)) {
    return invalid("%d values from offset %d do not lie within the gradient %s", last_size(half), offset_,
                   inputs[1].shape().to_string());
  }
  return inputs[0].type;
}

void PairwiseMulBackward::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  const int64_t half = last_size(output.shape()) / 2;
  const Shape domain = with_size(output.shape(), output.shape().rank() - 1, half);

  // The gradient of each half of x is the output's gradient times the other half.
  for (const int64_t start : {int64_t{0}, half}) {
    recorder.map(domain, {dense_view(inputs[1], offset_), dense_view(inputs[0], half - start)},
                 dense_view(output, start), product);
  }
}

TensorRef pairwise_mul(const Arg& x) {
  const auto gradient = [](const Backward& backward) {
    return pairwise_mul_backward(backward.input(), backward.gradient);
  };
  return add_node({"pairwise_mul", {}, std::make_shared<PairwiseMul>(), gradient}, {x});
}

}  // namespace lazuli
