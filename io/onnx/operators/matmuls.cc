// MatMul and Gemm, on floats and on integers.
#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/io/onnx/values/integers.h"

namespace lazuli::onnx_import {
namespace {

/// For operands of rank 2 or more. Integers are multiplied in f64, with a second matmul that shows whether that was
/// exact.
Value matmul_of_matrices(const Value& a, const Value& b) {
  if (a.is_float()) return matmul(a.tensor(), b.tensor());

  const TensorRef x = exact_operand(a);
  const TensorRef y = exact_operand(b);
  const TensorRef magnitudes = matmul(abs(x), abs(y));
  return integers_from_sums(matmul(x, y), magnitudes, a.type());
}

/// As in NumPy, a vector is a row on the left and a column on the right, and the result does not keep that extra axis.
Value numpy_matmul(const Value& a, const Value& b) {
  const Value right = b.rank() == 1 ? reshaped(b, {b.size(0), 1}) : b;
  const Value left = a.rank() == 1 ? reshaped(a, {1, a.size(0)}) : a;
  const Value result = matmul_of_matrices(left, right);

  Shape shape = result.shape();
  if (a.rank() == 1) shape = without_axis(shape, shape.rank() - 2);
  if (b.rank() == 1) shape = without_axis(shape, shape.rank() - 1);
  return reshaped(result, shape);
}

Value with_last_axes_swapped(const Value& x) {
  Sizes axes = integers_of(arange(x.graph(), x.rank()));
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

}  // namespace lazuli::onnx_import
