// Random tensors. ONNX leaves the generator open, so "seed" cannot give any particular numbers. They follow from the
// program's key.
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// A tensor for the graph's random operations to take their type from. It depends on the loops around the node, so that
/// each of their steps draws anew.
TensorRef template_for(In in, const Shape& shape, Type type) {
  TensorRef like = zeros(in.graph, shape, dtype_of(type));
  for (const TensorRef& step : in.steps) like = like + cast(step, like.dtype());
  return like;
}

Value uniform_numbers(In in, const Shape& shape, Type type) {
  return {type, random_uniform(template_for(in, shape, type))};
}

/// The operators that end in "Like" take the shape and the default type from their input.
template <bool kIsLike>
std::pair<Shape, Type> shape_and_type(In in) {
  if (kIsLike) return {in[0].shape(), in.get<Type>("dtype", in[0].type())};
  if (in.find<Sizes>("shape") == nullptr) refuse("the attribute shape is missing");
  return {shape_from(*in.attribute_or_input("shape", 0)), in.get<Type>("dtype", Type::kFloat)};
}

template <bool kIsLike>
Outputs translate_random_uniform(In in) {
  const auto [shape, type] = shape_and_type<kIsLike>(in);
  const double low = in.number("low", 0);
  return uniform_numbers(in, shape, type) * (in.number("high", 1) - low) + low;
}

template <bool kIsLike>
Outputs translate_random_normal(In in) {
  const auto [shape, type] = shape_and_type<kIsLike>(in);
  return Value(type, random_normal(template_for(in, shape, type))) * in.number("scale", 1) + in.number("mean", 0);
}

Outputs translate_bernoulli(In in) {
  const Value& p = in[0];
  return cast_to(binary(Opcode::kLess, uniform_numbers(in, p.shape(), p.type()), p), in.get<Type>("dtype", p.type()));
}

/// Draws classes from the softmax of [n, classes], by where uniform numbers fall among its running sums.
Outputs translate_multinomial(In in) {
  const Value& logits = in[0];
  if (logits.rank() != 2) refuse("%s is not a matrix", logits.shape().to_string());
  const Value sums = reshape(cumsum(softmax(logits.tensor()), 1), with_axis(logits.shape(), 1, 1));
  const Dim samples = Number(in.integer("sample_size", 1)).whole();
  const Value total = sliced(sums, 2, logits.size(1) - 1, 1);
  const Value draws = uniform_numbers(in, {logits.size(0), samples, 1}, logits.type()) * total;
  return cast_to(argmax(binary(Opcode::kLess, draws, sums).tensor()), in.get<Type>("dtype", Type::kInt32));
}

constexpr auto kRandomOperators = std::to_array<Operator>({
    {"Bernoulli", translate_bernoulli, "dtype seed"},
    {"Multinomial", translate_multinomial, "dtype sample_size seed"},
    {"RandomNormal", translate_random_normal<false>, "dtype mean scale seed shape"},
    {"RandomNormalLike", translate_random_normal<true>, "dtype mean scale seed"},
    {"RandomUniform", translate_random_uniform<false>, "dtype high low seed shape"},
    {"RandomUniformLike", translate_random_uniform<true>, "dtype high low seed"},
});

}  // namespace

std::span<const Operator> random_operators() { return kRandomOperators; }

}  // namespace lazuli::onnx_import
