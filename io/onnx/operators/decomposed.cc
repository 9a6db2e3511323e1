#include "lazuli/io/onnx/operators/decomposed.h"

#include <optional>

#include "lazuli/compiler/rewrite/operation_patterns.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/elementwise/conversion.h"
#include "lazuli/ops/nn/composites.h"
#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

/// The value of x, if it is a constant, or a frozen parameter of one element that no run can feed.
std::optional<double> fixed_number(const TensorRef& x) {
  // A constant with axes is a reshaped scalar, and one of 16 bits is cast to f32.
  const bool is_widened = operation_as<Cast>(x) != nullptr && is_narrow(GraphData::input_of(x, 0).dtype());
  const TensorRef source = is_widened || operation_as<Reshape>(x) != nullptr ? GraphData::input_of(x, 0) : x;
  const Node& node = GraphData::node_behind(source);
  if (node.kind != NodeKind::kParameter) return constant_value(node);

  const bool is_fixed = !node.trainable && !node.imported.input && x.shape().count() == 1;
  return is_fixed ? std::optional(node.initial_values->at(0)) : std::nullopt;
}

m::Pattern positive_number(const m::Variable& variable) {
  return m::Pattern(variable).where([](const TensorRef& x) { return fixed_number(x).value_or(0) > 0; });
}

/// If x only changes the shape, the type or the scale of a tensor that is not negative, this returns that tensor.
std::optional<TensorRef> before_rescaling(const TensorRef& x) {
  const m::Variable input;
  const m::Pattern one_element = m::Pattern::anything().where(
      [](const TensorRef& factor) { return factor.shape().count() == 1 || factor.shape().count() == kBatch; });
  const m::Pattern rescaling = m::Pattern::any_of({
      m::operation<Reshape>({input}),
      m::operation<Identity>({input}),
      m::operation<Cast>({input}),
      m::operation<Unary>(UnaryKind::kAbs, {input}),
      m::operation<Unary>(UnaryKind::kRelu, {input}),
      m::operation<Binary>(BinaryKind::kMul, {input, one_element}),
      m::div(input, one_element),
  });
  const std::optional<m::Match> found = rescaling.match(x);
  return found ? std::optional((*found)[input]) : std::nullopt;
}

/// Clamps the x of GELU's argument, which is at least c * |x| in magnitude, to where its tanh becomes flat.
TensorRef clamped_to_flat_tanh(const TensorRef& x, const TensorRef& c) {
  constexpr double kFlatArgument = 20;  // From here on, tanh is 1 even in f64.
  const double bound = kFlatArgument / *fixed_number(c);
  return clamp(x, -bound, bound);
}

}  // namespace

bool is_sum_of_powers(const TensorRef& x) {
  constexpr int kMaxRescalings = 8;
  TensorRef total = x;
  for (int i = 0; i < kMaxRescalings; ++i) {
    const std::optional<TensorRef> input = before_rescaling(total);
    if (!input) break;
    total = *input;
  }

  const m::Variable base;
  const m::Pattern powers = m::Pattern::any_of({
      m::operation<Unary>(UnaryKind::kAbs, {base}),
      m::square(base),
      m::operation<Binary>(BinaryKind::kMul, {m::square(base), base}),
      m::operation<Binary>(BinaryKind::kPow, {base, m::Pattern::anything()}),
  });
  const m::Pattern sum_of_powers = m::Pattern::any_of({
      m::operation<Reduce>(ReduceKind::kSum, {powers}),
      m::mean(powers),
      m::operation<Pool>(ReduceKind::kMean, {powers}),
  });
  return sum_of_powers.match(total).has_value();
}

TensorRef clamp_gelu_argument(const TensorRef& argument) {
  const m::Variable x;
  const m::Variable c;
  const m::Variable k;
  const m::Variable one;

  // (c * x) * (1 + k * x²), as in BLOOM.
  const m::Pattern is_one = m::Pattern(one).where([](const TensorRef& term) { return fixed_number(term) == 1; });
  const m::Pattern k_x_squared =
      m::Pattern::any_of({m::mul(positive_number(k), m::square(x)), m::mul(m::mul(positive_number(k), x), x)});
  const m::Pattern factored = m::mul(m::mul(positive_number(c), x), m::add(is_one, k_x_squared));
  if (const std::optional<m::Match> found = factored.match(argument)) {
    const m::Match& match = *found;
    const TensorRef clamped = clamped_to_flat_tanh(match[x], match[c]);
    return match[c] * clamped * (match[one] + match[k] * square(clamped));
  }

  // c * (x + k * x³).
  const m::Pattern k_x_cubed = m::mul(positive_number(k), m::mul(x, m::square(x)));
  const m::Pattern expanded_form = m::mul(positive_number(c), m::add(x, k_x_cubed));
  if (const std::optional<m::Match> found = expanded_form.match(argument)) {
    const m::Match& match = *found;
    const TensorRef clamped = clamped_to_flat_tanh(match[x], match[c]);
    return match[c] * (clamped + match[k] * (square(clamped) * clamped));
  }
  return argument;
}

}  // namespace lazuli::onnx_import
