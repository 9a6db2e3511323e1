#include "lazuli/ops/elementwise/pairwise_mul.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/builtin.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/shape/broadcast.h"
#include "lazuli/ops/shape/concat.h"

namespace lazuli {
namespace {

absl::StatusOr<Shape> half_of(const Shape& x) {
  if (last_size(x) == kBatch || last_size(x) % 2 != 0)
    return invalid("the last axis of %s must have an even size", x.to_string());
  return with_size(x, x.rank() - 1, last_size(x) / 2);
}

Scalar product(std::span<const Scalar> factors) { return factors[0] * factors[1]; }

TensorRef pairwise_mul_backward(const TensorRef& x, const TensorRef& gradient, int64_t offset) {
  return add_builtin(std::make_shared<PairwiseMulBackward>(offset), {x, gradient}, [offset](const Backward& backward) {
    const TensorRef& wide = backward.inputs[1];
    if (backward.which == 0) return pairwise_mul_backward(backward.gradient, wide, offset);
    const int64_t half = last_size(backward.inputs[0].shape()) / 2;
    const auto first = [half](const TensorRef& t) { return slice(t, -1, 0, half); };
    const auto second = [half](const TensorRef& t) { return slice(t, -1, half, 2 * half); };
    const TensorRef sum =
        first(backward.gradient) * second(backward.inputs[0]) + second(backward.gradient) * first(backward.inputs[0]);
    return pad_axis(sum, wide.shape().rank() - 1, offset, last_size(wide.shape()));
  });
}

/// A gradient that is a slice of the last axis, as concat's are, is read where it lies.
TensorRef pairwise_mul_gradient(const Backward& backward) {
  GraphData& graph = *GraphData::of(backward.gradient);
  const Node& node = graph.nodes[GraphData::node_of(backward.gradient)];
  const auto* cut = lowered_as<Slice>(node);
  if (cut == nullptr || from_front(cut->axis(), node.type.shape) != node.type.shape.rank() - 1 || cut->start() < 0) {
    return pairwise_mul_backward(backward.input(), backward.gradient, 0);
  }
  return pairwise_mul_backward(backward.input(), graph.ref(node.inputs[0]), cut->start());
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
    : DeviceOperation("PairwiseMulBackward", formatted("offset=%d", offset)), offset_(offset) {}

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
  for (const int64_t start : {int64_t{0}, half}) {
    recorder.map(domain, {dense_view(inputs[1], offset_), dense_view(inputs[0], half - start)},
                 dense_view(output, start), product);
  }
}

TensorRef pairwise_mul(const Arg& x) {
  return add_node({"pairwise_mul", {}, std::make_shared<PairwiseMul>(), pairwise_mul_gradient}, {x});
}

}  // namespace lazuli
