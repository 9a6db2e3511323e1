// MatMul, Gemm and Einsum, on floats and on integers, and Det.
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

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

/// Free sizes with one letter get one spelling first.
Outputs translate_einsum(In in) {
  const std::string equation = in.text("equation", "");
  const std::vector<std::string> terms =
      absl::StrSplit(absl::StrReplaceAll(equation.substr(0, equation.find("->")), {{" ", ""}}), ',');
  std::vector<Value> operands = in.all_inputs();

  std::map<std::pair<char, int>, Dim> sizes;
  std::vector<TensorRef> tensors;
  for (size_t i = 0; i < operands.size(); ++i) {
    Value& x = operands[i];
    const std::string term = i < terms.size() ? terms[i] : "";
    const auto before = static_cast<int>(std::min(term.find("..."), term.size()));
    const int after = std::max(static_cast<int>(term.size()) - before - 3, 0);
    for (int axis = 0; axis < x.rank() && before + after <= x.rank(); ++axis) {
      // The axes of "..." go by their distance from its end.
      const int from_end = x.rank() - axis;
      std::pair key('.', from_end - after);
      if (axis < before || from_end <= after) key = {term[axis < before ? axis : term.size() - from_end], 0};
      if (x.size(axis) != 1) x = with_equal_size(x, axis, sizes.try_emplace(key, x.size(axis)).first->second);
    }
    tensors.push_back(x.tensor());
  }
  const TensorRef result = einsum(equation, tensors);
  return in[0].rearranged_as(in[0].is_float() ? result : wrapped(result, in[0].type()));
}

/// Gaussian elimination, with a step for each column. Its pivot is the largest element in the rows that are left.
Outputs translate_det(In in) {
  const int64_t size = in[0].fixed_size(-1);
  if (in[0].fixed_size(-2) != size || !in[0].is_float()) refuse("it takes square matrices of floats");
  const Shape ones = with_size(with_size(in[0].shape(), in[0].rank() - 1, 1), in[0].rank() - 2, 1);
  const TensorRef positions = arange(in.graph, size);
  const TensorRef rows = reshape(positions, {size, 1});

  const auto eliminate = [&](const ScanStep& step) -> StepResults {
    const TensorRef& matrix = step.state[0];
    const TensorRef& is_left = step.state[1];
    const TensorRef column = sum(where(equal(positions, step.index), matrix, 0), {-1}, true);
    const TensorRef pivot_row = argmax(where(is_left, abs(column), -1), -2, true);
    const TensorRef is_pivot = equal(rows, pivot_row);
    const TensorRef pivot = sum(where(is_pivot, column, 0), {-2}, true);
    const TensorRef swaps = sum(is_left * (rows < pivot_row), {-2}, true);

    const TensorRef multiples = column / where(equal(pivot, 0), 1, pivot);
    const TensorRef reduced = matrix - multiples * sum(where(is_pivot, matrix, 0), {-2}, true);
    return {.state = {reduced, is_left - is_pivot, step.state[2] * where(fmod(swaps, 2), -pivot, pivot)}};
  };
  const Tensors initial = {in.tensor(0), zeros(in.graph, with_size(ones, ones.rank() - 2, size), DType::kI32) + 1,
                           zeros(in.graph, ones, in.tensor(0).dtype()) + 1};
  const TensorRef product = scan(initial, {}, eliminate, {.length = size}).state[2];
  return in[0].rearranged_as(reshape(product, without_axis(without_axis(ones, ones.rank() - 1), ones.rank() - 2)));
}

constexpr auto kMatmuls = std::to_array<Operator>({
    {"Det", translate_det},
    {"Einsum", translate_einsum, "equation"},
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
