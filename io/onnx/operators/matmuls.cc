// MatMul and Gemm, on floats and on integers.
#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/io/onnx/values/integers.h"

namespace lazuli::onnx_import {
namespace {

/// For operands of rank 2 or more.
Value matmul_of_matrices(const Value& a, const Value& b) {
  if (a.rank() < 2 || b.rank() < 2) refuse("it cannot multiply a scalar");
  const auto stack_of = [](const Value& x) {
    return Shape(Sizes(x.shape().sizes().begin(), x.shape().sizes().end() - 2));
  };
  const Shape stack = common_shape(stack_of(a), stack_of(b));
  const Dim depth = simpler_of(a.size(-1), b.size(-2));

  const TensorRef left = broadcastable(with_equal_size(a, -1, depth), stack, /*kept=*/2);
  const TensorRef right = broadcastable(with_equal_size(b, -2, depth), stack, /*kept=*/2);
  const TensorRef product = matmul(left, right);
  return a.rearranged_as(a.is_float() ? product : wrapped(product, a.type()));
}

Value with_last_axes_swapped(const Value& x) {
  if (x.is_merged) refuse("it moves the batch");
  Sizes axes = integers_of(iota(x.graph(), x.rank()));
  std::swap(axes[x.rank() - 2], axes.back());
  return transposed(x, axes);
}

/// alpha * A B + beta * C, where A and B may each be transposed, and C is optional.
Outputs translate_gemm(In in) {
  if (in[1].rank() != 2) refuse("%s is not a matrix", in[1].shape().to_string());

  const auto operand = [&](size_t input, const char* transpose_flag) {
    return in.flag(transpose_flag) && in[input].rank() > 1 ? with_last_axes_swapped(in[input]) : in[input];
  };
  const auto scaled = [&](const Value& x, const char* name) {
    const double factor = in.number(name, 1);
    if (!x.is_float() && factor != 1) refuse("%s is not supported for integers", name);
    return factor == 1 ? x : binary(Opcode::kMul, x, factor);
  };

  const Value b = operand(1, "transB");
  const Value a = operand(0, "transA");
  const Value result = scaled(numpy_matmul(a, b), "alpha");

  const bool adds_c = in.has(2) && in.number("beta", 1) != 0;
  return adds_c ? binary(Opcode::kAdd, result, scaled(in[2], "beta")) : result;
}

constexpr auto kMatmuls = std::to_array<Operator>({
    {"Gemm", translate_gemm, "alpha beta broadcast transA transB", Merged::kRowWise},
    {"MatMul", [](In in) -> Outputs { return numpy_matmul(in[0], in[1]); }, "", Merged::kRowWise},
});

}  // namespace

std::span<const Operator> matmul_operators() { return kMatmuls; }

/// As in NumPy, a vector is a row on the left and a column on the right, and the result does not keep that extra axis.
Value numpy_matmul(const Value& a, const Value& b) {
  if ((a.is_merged && a.rank() < 3) || (b.is_merged && b.rank() < 4)) refuse("it sums over the batch");
  const Value right = b.rank() == 1 ? reshaped(b, {b.size(0), 1}) : b;
  const Value left = a.rank() == 1 ? reshaped(a, {1, a.size(0)}) : a;
  const Value result = matmul_of_matrices(left, right);

  Shape shape = result.shape();
  if (a.rank() == 1) shape = without_axis(shape, shape.rank() - 2);
  if (b.rank() == 1) shape = without_axis(shape, shape.rank() - 1);
  return reshaped(result, shape);
}

}  // namespace lazuli::onnx_import
