#include "lazuli/ops/reduction/softmax.h"

#include <string>

#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/formula_gradient.h"
#include "lazuli/ops/reduction/softmax_row.h"

namespace lazuli {
namespace {

/// Files spell out only an `empty_row` that is not the default.
Attributes softmax_attributes(int64_t axis, EmptyRow empty_row = EmptyRow::kZeros) {
  Attributes attributes = {{"axis", axis}};
  if (empty_row != EmptyRow::kZeros)
    attributes.emplace_back("empty_row", kEmptyRowNames[static_cast<size_t>(empty_row)]);
  return attributes;
}

template <typename Forward, typename Reverse>
TensorRef add_softmax(const char* name, const Arg& x, int64_t axis, EmptyRow empty_row) {
  const auto gradient = [axis](const Backward& backward) {
    return add_builtin_formula(std::make_shared<Reverse>(axis), {backward.output, backward.gradient});
  };
  return add_node({name, softmax_attributes(axis, empty_row), std::make_shared<Forward>(axis, empty_row), gradient},
                  {x});
}

}  // namespace

Softmax::Softmax(int64_t axis, EmptyRow empty_row)
    : FormulaOperation("Softmax", softmax_attributes(axis, empty_row), 1, axis), empty_row_(empty_row) {}
Scalar Softmax::formula(const Point& point) const { return SoftmaxRow(point[0], empty_row_).probability(); }

SoftmaxBackward::SoftmaxBackward(int64_t axis)
    : FormulaOperation("SoftmaxBackward", softmax_attributes(axis), 2, axis) {}

/// dx = y * (g - sum(g * y)). A row whose outputs are all 0 was fully masked, and gets no gradient.
Scalar SoftmaxBackward::formula(const Point& point) const {
  const Scalar y = point[0];
  const Scalar g = point[1];
  return where(equal(row_max(y), 0), 0, y * (g - row_sum(g * y)));
}

LogSoftmax::LogSoftmax(int64_t axis, EmptyRow empty_row)
    : FormulaOperation("LogSoftmax", softmax_attributes(axis, empty_row), 1, axis), empty_row_(empty_row) {}
Scalar LogSoftmax::formula(const Point& point) const { return SoftmaxRow(point[0], empty_row_).log_probability(); }

LogSoftmaxBackward::LogSoftmaxBackward(int64_t axis)
    : FormulaOperation("LogSoftmaxBackward", softmax_attributes(axis), 2, axis) {}

/// dx = g - exp(y) * sum(g). A row whose outputs are all -inf was fully masked, and gets no gradient.
Scalar LogSoftmaxBackward::formula(const Point& point) const {
  const Scalar y = point[0];
  const Scalar g = point[1];
  return where(equal(row_max(y), kMinusInfinity), 0, g - exp(y) * row_sum(g));
}

TensorRef softmax(const Arg& x, int64_t axis, EmptyRow empty_row) {
  return add_softmax<Softmax, SoftmaxBackward>("softmax", x, axis, empty_row);
}

TensorRef log_softmax(const Arg& x, int64_t axis, EmptyRow empty_row) {
  return add_softmax<LogSoftmax, LogSoftmaxBackward>("log_softmax", x, axis, empty_row);
}

}  // namespace lazuli
