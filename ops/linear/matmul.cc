// A matmul and both its gradients run over one domain, [..., m, k, n]. Each reads two of the three tensors that have
// the shapes of a, b and the result, and sums into the third.
#include "lazuli/ops/linear/matmul.h"

#include <array>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/linear/integer_sums.h"
#include "lazuli/ops/linear/matmul_gradient.h"
#include "lazuli/ops/linear/matmul_views.h"

namespace lazuli {
namespace {

absl::StatusOr<Shape> matmul_shape(const Shape& a, const Shape& b) {
  const auto refuse = [&](const char* reason) {
    return invalid("cannot multiply %s by %s: %s", a.to_string(), b.to_string(), reason);
  };
  if (a.rank() < 2 || b.rank() < 2) return refuse("both need at least 2 axes");
  if (a[a.rank() - 1] != b[b.rank() - 2]) return refuse("the inner sizes differ");

  // Broadcasting [..., m, 1] against [..., 1, n] gives the shape of the result.
  const absl::StatusOr<Shape> shape = broadcast(with_size(a, a.rank() - 1, 1), with_size(b, b.rank() - 2, 1));
  if (!shape.ok()) return refuse("the leading axes do not broadcast with the batch first");
  return *shape;
}

/// `operands` have the shapes of a, b and the result. The one at index `written` is the output.
void emit_matmul(Recorder& recorder, const std::array<Operand, 3>& operands, int written) {
  const auto [domain, views] = matmul_views(operands);
  if (!is_float(operands[2].type.dtype))
    return record_integer_matmul(recorder, domain, {views[0], views[1]}, operands[2], views[2].strides);
  // The two operands that follow the written one, counted cyclically, are the factors.
  recorder.matmul(domain, views[(written + 1) % 3], views[(written + 2) % 3], views[written]);
}

}  // namespace

TensorRef matmul_backward(int which, const std::array<TensorRef, 3>& inputs) {
  // The result is linear in the two inputs that it reads, so the gradient of either is a matmul of this family again.
  const auto second_gradient = [which](const Backward& backward) {
    if (backward.which == which) return TensorRef();
    std::array<TensorRef, 3> operands = {backward.inputs[0], backward.inputs[1], backward.inputs[2]};
    operands[which] = backward.gradient;
    return backward.which == 2 ? matmul(operands[0], operands[1]) : matmul_backward(backward.which, operands);
  };
  return add_builtin(std::make_shared<MatmulBackward>(which), {inputs[0], inputs[1], inputs[2]}, second_gradient);
}

MatmulViews matmul_views(std::array<Operand, 3> operands) {
  auto& [a, b, result] = operands;
  const Shape domain = with_axis(result.shape(), result.shape().rank() - 1, /*size=*/b.shape()[-2]);

  // Each operand gets an axis of size 1 for the one of m, k and n that it lacks, along which it then broadcasts.
  a.type.shape = with_axis(a.shape(), a.shape().rank(), 1);
  b.type.shape = with_axis(b.shape(), b.shape().rank() - 2, 1);
  result.type.shape = with_axis(result.shape(), result.shape().rank() - 1, 1);
  return {domain, {broadcast_view(a, domain), broadcast_view(b, domain), broadcast_view(result, domain)}};
}

absl::StatusOr<TensorType> Matmul::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_count(inputs, 2));
  LZ_RETURN_IF_ERROR(expect_numbers(inputs));
  LZ_ASSIGN_OR_RETURN(const Shape shape, matmul_shape(inputs[0].shape(), inputs[1].shape()));
  return TensorType{inputs[0].type.dtype, shape};
}

void Matmul::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  emit_matmul(recorder, {inputs[0], inputs[1], output}, 2);
}

MatmulBackward::MatmulBackward(int which)
    : DeviceOperation("MatmulBackward", Attributes{{"input", which}}), which_(which) {}

absl::StatusOr<TensorType> MatmulBackward::result_type(Operands inputs) const {
  if (which_ != 0 && which_ != 1) return invalid("a matmul has no input %d", which_);
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat, kAnyFloat, kAnyFloat}));
  LZ_ASSIGN_OR_RETURN(const Shape shape, matmul_shape(inputs[0].shape(), inputs[1].shape()));
  LZ_RETURN_IF_ERROR(expect_shape("the gradient", inputs[2], shape));
  return inputs[which_].type;
}

void MatmulBackward::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  std::array operands = {inputs[0], inputs[1], inputs[2]};
  operands[which_] = output;
  emit_matmul(recorder, operands, which_);
}

TensorRef matmul(const Arg& a, const Arg& b) {
  const auto gradient = [](const Backward& backward) {
    return matmul_backward(backward.which, {backward.inputs[0], backward.inputs[1], backward.gradient});
  };
  return add_node({"matmul", {}, std::make_shared<Matmul>(), gradient}, {a, b});
}

}  // namespace lazuli
