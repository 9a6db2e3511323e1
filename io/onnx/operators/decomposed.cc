#include "lazuli/io/onnx/operators/decomposed.h"

#include <optional>

#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

bool is_kind(const TensorRef& x, std::string_view kind) { return kind_name(GraphData::node_behind(x)) == kind; }
bool is_same_tensor(const TensorRef& a, const TensorRef& b) { return GraphData::node_of(a) == GraphData::node_of(b); }
TensorRef operand(const TensorRef& x, int which) { return GraphData::input_of(x, which); }

/// The value of x, if it is a constant, or a frozen parameter of one element that no run can feed.
std::optional<double> number_behind(const TensorRef& x) {
  // A constant with axes is a reshaped scalar.
  const Node& node = GraphData::node_behind(is_kind(x, "reshape") ? operand(x, 0) : x);
  if (node.kind != NodeKind::kParameter) return constant_value(node);
  const bool is_fixed = !node.trainable && !node.imported.input && x.shape().elements() == 1;
  return is_fixed ? std::optional(node.initial_values->at(0)) : std::nullopt;
}

/// A tensor of the form factor * rest, where `factor` is the positive constant `value`.
struct Multiple {
  double value;
  TensorRef factor;
  TensorRef rest;
};
std::optional<Multiple> as_multiple(const TensorRef& x) {
  for (int which = 0; which < 2 && is_kind(x, "mul"); ++which) {
    const double value = number_behind(operand(x, which)).value_or(0);
    if (value > 0) return Multiple{value, operand(x, which), operand(x, 1 - which)};
  }
  return std::nullopt;
}

/// Whether y is x².
bool is_square(const TensorRef& y, const TensorRef& x) {
  if (is_kind(y, "square")) return is_same_tensor(operand(y, 0), x);
  return is_kind(y, "mul") && is_same_tensor(operand(y, 0), x) && is_same_tensor(operand(y, 1), x);
}

/// Whether y is x² * x, in either order.
bool is_cube(const TensorRef& y, const TensorRef& x) {
  for (int which = 0; which < 2 && is_kind(y, "mul"); ++which) {
    if (is_same_tensor(operand(y, which), x) && is_square(operand(y, 1 - which), x)) return true;
  }
  return false;
}

/// Whether x is its first operand up to shape, type and a scalar factor, given that this operand is not negative.
bool only_rescales(const TensorRef& x) {
  for (const char* kind : {"reshape", "identity", "cast", "abs", "relu"}) {
    if (is_kind(x, kind)) return true;
  }
  return (is_kind(x, "mul") || is_kind(x, "div")) && operand(x, 1).shape().elements() == 1;
}

/// From this argument on, tanh is 1 even in f64.
constexpr double kFlatArgument = 20;

/// The positive constant k, if y is k * x² or (k * x) * x, with the operands in any order.
std::optional<TensorRef> factor_of_square(const TensorRef& y, const TensorRef& x) {
  if (const std::optional<Multiple> whole = as_multiple(y); whole && is_square(whole->rest, x)) return whole->factor;
  for (int which = 0; which < 2 && is_kind(y, "mul"); ++which) {
    const std::optional<Multiple> part = as_multiple(operand(y, which));
    if (part && is_same_tensor(part->rest, x) && is_same_tensor(operand(y, 1 - which), x)) return part->factor;
  }
  return std::nullopt;
}

/// clamp_gelu_argument for the factored form (c * x) * (1 + k * x²), which BLOOM uses. Nothing for any other form.
std::optional<TensorRef> clamp_factored_form(const TensorRef& argument) {
  for (int which = 0; which < 2 && is_kind(argument, "mul"); ++which) {
    const std::optional<Multiple> linear = as_multiple(operand(argument, which));
    const TensorRef total = operand(argument, 1 - which);
    for (int term = 0; term < 2 && linear && is_kind(total, "add"); ++term) {
      const std::optional<TensorRef> factor = factor_of_square(operand(total, 1 - term), linear->rest);
      if (!factor || number_behind(operand(total, term)) != 1) continue;
      const double bound = kFlatArgument / linear->value;
      const TensorRef bounded = clamp(linear->rest, -bound, bound);
      return linear->factor * bounded * (operand(total, term) + *factor * square(bounded));
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_sum_of_powers(const TensorRef& x) {
  constexpr int kMaxSteps = 8;
  TensorRef total = x;
  for (int step = 0; step < kMaxSteps && only_rescales(total); ++step) total = operand(total, 0);

  if (!is_kind(total, "sum") && !is_kind(total, "mean") && !is_kind(total, "avg_pool2d")) return false;
  const TensorRef terms = operand(total, 0);
  if (is_kind(terms, "square") || is_kind(terms, "pow") || is_kind(terms, "abs")) return true;
  return is_kind(terms, "mul") && (is_square(terms, operand(terms, 0)) || is_cube(terms, operand(terms, 1)));
}

TensorRef clamp_gelu_argument(const TensorRef& argument) {
  if (const std::optional<TensorRef> bounded = clamp_factored_form(argument)) return *bounded;

  // The usual form, c * (x + k * x³).
  const std::optional<Multiple> whole = as_multiple(argument);
  if (!whole || !is_kind(whole->rest, "add")) return argument;
  for (int which = 0; which < 2; ++which) {
    const TensorRef x = operand(whole->rest, which);
    const std::optional<Multiple> cubic = as_multiple(operand(whole->rest, 1 - which));
    if (!cubic || !is_cube(cubic->rest, x)) continue;
    const double bound = kFlatArgument / whole->value;
    const TensorRef bounded = clamp(x, -bound, bound);
    return whole->factor * (bounded + cubic->factor * (square(bounded) * bounded));
  }
  return argument;
}

}  // namespace lazuli::onnx_import
