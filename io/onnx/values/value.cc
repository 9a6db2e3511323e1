#include "lazuli/io/onnx/values/value.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"
#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

Type type_of(DType dtype) {
  if (dtype == DType::kI32) return Type::kInt64;
  return dtype == DType::kF32 ? Type::kFloat : Type::kDouble;
}

Shape ones(int rank) { return Shape(Sizes(rank, 1)); }

bool fits_i32(double value) { return value >= INT32_MIN && value <= INT32_MAX; }

void check_fits(double value, DType dtype) {
  if (is_float(dtype) || fits_i32(value)) return;
  if (std::isnan(value)) refuse("a constant integer has overflowed, or is undefined");
  refuse("%.0f does not fit in 32 bits", value);
}

/// Parameters are floats, so integers are kept in the narrowest that holds them. The name follows from the contents,
/// so that no file of weights can give one constant the values of another.
TensorRef frozen_parameter(Graph graph, DType dtype, const Array& elements) {
  DType kept = is_float(dtype) ? dtype : DType::kF32;
  for (int64_t i = 0; !is_float(dtype) && i < elements.shape().elements(); ++i) {
    check_fits(elements.at(i), dtype);
    if (converted(elements.at(i), DType::kF32) != elements.at(i)) kept = DType::kF64;
  }
  Array values = elements;
  if (kept != elements.dtype()) {
    values = require(Array::zeros(kept, elements.shape()));
    for (int64_t i = 0; i < values.shape().elements(); ++i) values.set(i, elements.at(i));
  }
  const std::string type = values.type().to_string();
  const uint64_t seed = XXH3_64bits(type.data(), type.size());
  const uint64_t hash = XXH3_64bits_withSeed(values.bytes().data(), values.bytes().size(), seed);
  const std::string name = formatted("%s%016x", std::string(kComputedConstantPrefix), hash);
  TensorRef parameter = graph.find(name);
  if (!parameter.valid()) {
    parameter = Value(graph.parameter(name, values)).tensor();
    graph.freeze(parameter);
    GraphData::of(graph).nodes[GraphData::node_of(parameter)].imported.frozen_as = FrozenAs::kConstant;
  }
  return kept == dtype ? parameter : cast(parameter, dtype);
}

/// The message of a check_finite on integers.
std::string lost_integer_text(const std::string& origin, int bits) {
  return formatted("an integer%s%s is undefined or too large for %d bits.", origin.empty() ? "" : " from ", origin,
                   bits);
}

/// One element of each sample of an input, in a shape of `rank`.
TensorRef batch_carrier(const Graph& graph, int rank) {
  for (const TensorRef& input : graph.inputs()) {
    if (!input.shape().batched()) continue;
    return reshape(slice(reshape(input, {kBatch, input.shape().elements()}), 1, 0, 1),
                   with_size(ones(rank), 0, kBatch));
  }
  refuse("no input has a batch");
}

}  // namespace

DType dtype_of(Type type) {
  if (!is_float_type(type)) return DType::kI32;
  return type == Type::kDouble ? DType::kF64 : DType::kF32;
}

bool can_be_known(const Shape& shape) {
  require(check_concrete_shape(shape.at_batch(1)));
  if (shape.elements() > 0) require(check_shape(shape));
  return shape.elements() <= kMaxKnownElements;
}

Value::Value(const TensorRef& tensor) : Value(type_of(tensor.dtype()), tensor) {}

Value::Value(Type type, const TensorRef& tensor)
    : graph_(tensor.graph()), type_(type), shape_(tensor.shape()), tensor_(tensor) {
  require(GraphData::of(graph_).failure);
}

Value::Value(const Graph& graph, Type type, Shape shape, Known known)
    : graph_(graph), type_(type), shape_(std::move(shape)), known_(std::make_shared<Known>(std::move(known))) {}

Value Value::tabulate(const Graph& graph, Type type, const Shape& shape,
                      absl::FunctionRef<Number(const Sizes& place)> element) {
  if (!can_be_known(shape)) refuse("%s is too large to compute at import; the limit is 2^20", shape.to_string());
  const Shape sample = shape.at_batch(1);
  Known known;
  known.numbers.resize(sample.elements());
  Sizes place(shape.rank(), 0);
  for (Number& number : known.numbers) {
    number = element(place);
    if (dtype_of(type) == DType::kF32) number.value = converted(number.value, DType::kF32);
    for (int axis = shape.rank() - 1; axis >= 0 && ++place[axis] == sample[axis]; --axis) place[axis] = 0;
  }
  return {graph, type, shape, std::move(known)};
}

Value Value::stored(const Graph& graph, Type type, const Array& elements) {
  if (!can_be_known(elements.shape())) return {type, frozen_parameter(graph, dtype_of(type), elements)};
  int64_t next = 0;
  return tabulate(graph, type, elements.shape(), [&](const Sizes&) { return Number{elements.at(next++)}; });
}

std::span<const Number> Value::numbers() const {
  if (is_known()) return known_->numbers;
  const std::string label = name.empty() ? tensor_.name() : name;
  refuse("%s is computed from the data or the weights, but must be a constant",
         label.empty() ? "an input" : quote(label));
}

Number Value::at(const Sizes& place) const {
  int64_t position = 0;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape_[axis] > 1) position = position * shape_[axis] + place[place.size() - rank() + axis];
  }
  return numbers()[position];
}

std::optional<double> Value::uniform() const {
  if (!is_known() || numbers().empty() || !numbers()[0].is_plain()) return std::nullopt;
  const auto is_first = [&](const Number& number) { return number == numbers()[0]; };
  return std::ranges::all_of(numbers().subspan(1), is_first) ? std::optional(numbers()[0].value) : std::nullopt;
}

TensorRef Value::tensor() const {
  if (!is_known() && !is_wide()) return tensor_;
  if (!is_known()) {
    const TensorRef fitting = where(tensor_ >= INT32_MIN, where(tensor_ <= INT32_MAX, tensor_, NAN), NAN);
    return cast(check_finite(fitting, lost_integer_text(origin, 32)), DType::kI32);
  }
  if (known_->tensor.valid()) return known_->tensor;
  if (shape_.elements() == 0) refuse("a tensor without elements, %s, can only be joined to others", shape_.to_string());
  Graph graph = graph_;
  TensorRef sample;
  if (const std::optional<double> value = uniform(); value) {
    check_fits(*value, dtype_of(type_));
    sample = graph.constant(*value, dtype_of(type_));
    if (rank() > 0) sample = reshape(sample, ones(rank()));
  } else {
    const Array elements = require(Array::zeros(DType::kF64, shape_.at_batch(1)));
    std::ranges::transform(numbers(), elements.values<double>().begin(), &Number::plain);
    sample = frozen_parameter(graph, dtype_of(type_), elements);
  }
  return known_->tensor = repeated_to(sample, shape_);
}

bool Value::is_wide() const {
  if (is_float()) return false;
  if (!is_known()) return tensor_.dtype() == DType::kF64;
  return !std::ranges::all_of(numbers(), fits_i32, &Number::value);
}

TensorRef Value::wide_tensor() const {
  if (is_known() && is_wide()) return Value(graph_, Type::kDouble, shape_, {known_->numbers}).tensor();
  const TensorRef held = is_known() ? tensor() : tensor_;
  return held.dtype() == DType::kF64 ? held : cast(held, DType::kF64);
}

TensorRef Value::checked_wide_tensor() const {
  return is_wide() ? check_finite(wide_tensor(), lost_integer_text(origin, 53)) : wide_tensor();
}

Value Value::rearranged_as(const TensorRef& tensor) const {
  Value moved(type_, tensor);
  moved.origin = origin;
  return moved;
}

Value Value::retyped(Type type) const {
  Value same = *this;
  same.type_ = type;
  return same;
}

Value scalar_value(const Graph& graph, Type type, double value) {
  return Value::tabulate(graph, type, {}, [&](const Sizes&) { return Number{value}; });
}

Value arange(const Graph& graph, int64_t count) {
  return Value::tabulate(graph, Type::kInt64, {count},
                         [](const Sizes& place) { return Number{static_cast<double>(place[0])}; });
}

Value list_of(const Graph& graph, Type type, std::span<const double> values) {
  return Value::tabulate(graph, type, {std::ssize(values)},
                         [&](const Sizes& place) { return Number{values[place[0]]}; });
}

TensorRef repeated_to(TensorRef x, const Shape& shape) {
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (Value(x).size(axis) == shape[axis]) continue;
    // Only an input knows the batch size. It lends that to x, which is chosen whatever the input holds.
    x = shape[axis] == kBatch ? where(batch_carrier(x.graph(), shape.rank()), x, x) : repeat(x, axis, shape[axis]);
  }
  return Value(x).tensor();
}

}  // namespace lazuli::onnx_import
