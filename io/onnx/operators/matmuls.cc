#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/io/onnx/values/integers.h"

namespace lazuli::onnx_import {
namespace {

Value product_of(const Value& a, const Value& b) {
  if (a.is_float()) return matmul(a.tensor(), b.tensor());
  const TensorRef x = exact_operand(a);
  const TensorRef y = exact_operand(b);
  return integers_from_sums(matmul(x, y), matmul(abs(x), abs(y)), a.type());
}

Value numpy_product(const Value& a, const Value& b) {
  const Value product =
      product_of(a.rank() == 1 ? reshaped(a, {1, a.size(0)}) : a, b.rank() == 1 ? reshaped(b, {b.size(0), 1}) : b);
  Shape shape = product.shape();
  if (a.rank() == 1) shape = without_axis(shape, shape.rank() - 2);
  if (b.rank() == 1) shape = without_axis(shape, shape.rank() - 1);
  return reshaped(product, shape);
}

Value with_last_axes_swapped(const Value& x) {
  Sizes axes = integers_of(arange(x.graph(), x.rank()));
  std::swap(axes[x.rank() - 2], axes.back());
  return transposed(x, axes);
}

Outputs general_product(In in) {
  if (in[1].rank() != 2) refuse("%s is not a matrix", in[1].shape().to_string());
  const auto matrix = [&](size_t input, const char* is_transposed) {
    return in.flag(is_transposed) && in[input].rank() > 1 ? with_last_axes_swapped(in[input]) : in[input];
  };
  const auto scaled = [&](const Value& x, const char* name) {
    const double factor = in.number(name, 1);
    if (!x.is_float() && factor != 1) refuse("%s is not supported for integers", name);
    return factor == 1 ? x : binary(Opcode::kMul, x, factor);
  };
  const Value product = scaled(numpy_product(matrix(0, "transA"), matrix(1, "transB")), "alpha");
  return in.has(2) && in.number("beta", 1) != 0 ? binary(Opcode::kAdd, product, scaled(in[2], "beta")) : product;
}

constexpr auto kProducts = std::to_array<Operator>({
    {"Gemm", general_product, "alpha beta broadcast transA transB", Merged::kRowWise},
    {"MatMul", [](In in) -> Outputs { return numpy_product(in[0], in[1]); }, "", Merged::kRowWise},
});

}  // namespace

std::span<const Operator> matmul_operators() { return kProducts; }

}  // namespace lazuli::onnx_import
