// Quantised operators, on 8-bit integers.
#include <numeric>

#include "lazuli/io/onnx/layers/window_geometry.h"
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// A scale or a zero point, in a shape that broadcasts against x. It is one number, or one for each position along an
/// axis, or with "block_size" for each block of positions.
Value spread_over(In in, const Value& x, const Value& factor) {
  if (factor.shape().count() == 1) return reshaped(factor, {});
  const int axis = in.axis(1);
  const int64_t block = in.integer("block_size", 0);
  if (block <= 0) return along_axis(factor, axis, x.rank());
  return index_selected(factor, factor.axis(axis), iota(in.graph, x.size(axis)) / block);
}

Value zero_point(In in, size_t input, Type type) { return in.has(input) ? in[input] : scalar_value(in.graph, type, 0); }

/// A zero point that is the same everywhere becomes a constant, which the compiler can see.
Value simplified(const Value& zero) {
  return zero.uniform() ? scalar_value(zero.graph(), zero.type(), *zero.uniform()) : zero;
}

Value quantized(const Value& x, const Value& scale, const Value& zero) {
  const std::array tensors = {x.tensor(), cast_to(scale, x.type()).tensor(), zero.tensor()};
  return zero.rearranged_as(quantize(tensors[0], tensors[1], tensors[2]));
}

Outputs translate_quantize_linear(In in) {
  const Value x = in[0].is_float() ? in[0] : cast_to(in[0], Type::kFloat);
  const Value zero = simplified(zero_point(in, 2, in.get<Type>("output_dtype", Type::kUint8)));
  return quantized(x, spread_over(in, x, in[1]), spread_over(in, x, zero));
}

Outputs translate_dequantize_linear(In in) {
  const Value& x = in[0];
  const Value zero = spread_over(in, x, simplified(zero_point(in, 2, x.type())));
  const std::array tensors = {x.tensor(), spread_over(in, x, in[1]).tensor(), zero.tensor()};
  return cast_to(in[1].rearranged_as(dequantize(tensors[0], tensors[1], tensors[2])),
                 in.get<Type>("output_dtype", in[1].type()));
}

/// Spreads the range of all of x, and 0, over the 256 values of a uint8.
Outputs translate_dynamic_quantize_linear(In in) {
  const Value& x = in[0];
  const TensorRef elements = x.rank() > 0 ? x.tensor() : reshape(x.tensor(), {1});
  std::vector<int64_t> all(elements.shape().rank());
  std::iota(all.begin(), all.end(), 0);
  const Value lowest = minimum(min(elements, all), 0);
  const Value range = Value(maximum(max(elements, all), 0)) - lowest;
  const Value scale = selected(logical_not(range), in.scalar(1), range / 255);
  const Value zero = quantized(unary(Opcode::kNeg, lowest), scale, scalar_value(in.graph, Type::kUint8, 0));

  Value y = quantized(x, scale, zero);
  y.is_merged = x.is_merged;
  return std::vector{y, scale, zero};
}

/// A list has one value for each row of the left factor, or for each column of the right one.
Value per_row(const Value& x) { return x.rank() == 1 && x.size(0) != 1 ? reshaped(x, {x.size(0), 1}) : x; }

Value matmul_of_bytes(const Value& given_a, const Value& b, const Value& a_zero, const Value& b_zero) {
  if (given_a.rank() < 2 || b.rank() < 2) refuse("both factors need at least 2 axes");
  const Value a =
      b.is_merged || (given_a.is_merged && (b.rank() > 2 || given_a.rank() < 3 || a_zero.shape().count() != 1))
          ? unmerged(given_a)
          : given_a;
  const Value right = with_equal_size(unmerged(b), -2, a.size(-1));
  const std::array tensors = {a.tensor(), right.tensor(), simplified(per_row(a_zero)).tensor(),
                              simplified(b_zero).tensor()};
  Value sums = integer_matmul(tensors[0], tensors[1], tensors[2], tensors[3]);
  sums.is_merged = a.is_merged;
  return sums;
}

Outputs translate_matmul_integer(In in) {
  return matmul_of_bytes(in[0], in[1], unmerged(zero_point(in, 2, in[0].type())),
                         unmerged(zero_point(in, 3, in[1].type())));
}

Outputs translate_conv_integer(In in) {
  return integer_convolution(in, in[0], in[1], reshaped(zero_point(in, 2, in[0].type()), {}),
                             simplified(zero_point(in, 3, in[1].type())));
}

// The next two take each factor with its scale and its zero point, and then those of the result.

Outputs translate_qlinear_matmul(In in) {
  const Value sums = cast_to(matmul_of_bytes(in[0], in[3], in[2], in[5]), Type::kFloat);
  const auto scale = [&](size_t input) { return cast_to(in[input], Type::kFloat); };
  return quantized(sums * (per_row(scale(1)) * scale(4) / scale(6)), scalar_value(in.graph, Type::kFloat, 1), in[7]);
}

Outputs translate_qlinear_conv(In in) {
  Value sums = integer_convolution(in, in[0], in[3], reshaped(in[2], {}), simplified(in[5]));
  if (in.has(8)) sums = sums + along_axis(in[8], 1, sums.rank());
  const Value scale = along_axis(in[1] * in[4] / in[6], 1, sums.rank());
  return quantized(cast_to(sums, Type::kFloat) * scale, scalar_value(in.graph, Type::kFloat, 1), reshaped(in[7], {}));
}

constexpr std::string_view kConvAttributes =
    "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides";

// "saturate" affects only floats of 8 bits, which are refused.
constexpr auto kQuantizedOperators = std::to_array<Operator>({
    {"ConvInteger", translate_conv_integer, kConvAttributes},
    {"DequantizeLinear", translate_dequantize_linear, "axis block_size output_dtype", Merged::kRowWise},
    {"DynamicQuantizeLinear", translate_dynamic_quantize_linear, "", Merged::kHandled},
    {"MatMulInteger", translate_matmul_integer, "", Merged::kHandled},
    {"QLinearConv", translate_qlinear_conv, kConvAttributes},
    {"QLinearMatMul", translate_qlinear_matmul},
    {"QuantizeLinear", translate_quantize_linear, "axis block_size output_dtype precision=0|1 saturate",
     Merged::kRowWise},
});

}  // namespace

std::span<const Operator> quantized_operators() { return kQuantizedOperators; }

}  // namespace lazuli::onnx_import
