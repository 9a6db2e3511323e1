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

Shape shape_of_ones(int rank) { return Shape(Sizes(rank, 1)); }

bool fits_i32(double value) { return value >= INT32_MIN && value <= INT32_MAX; }

void check_fits(double value, DType dtype) {
  if (is_float(dtype) || fits_i32(value)) return;
  if (std::isnan(value)) refuse("a constant integer has overflowed, or is undefined");
  refuse("%.0f does not fit in 32 bits", value);
}

/// Parameters are always floats, so integers are stored in the narrowest float type that holds all of them exactly.
DType parameter_dtype(DType dtype, const Array& elements) {
  if (is_float(dtype)) return dtype;

  DType narrowest = DType::kF32;
  for (int64_t i = 0; i < elements.shape().elements(); ++i) {
    check_fits(elements.at(i), dtype);
    if (converted(elements.at(i), DType::kF32) != elements.at(i)) narrowest = DType::kF64;
  }
  return narrowest;
}

/// A constant is named by a hash of its contents, so that a file of weights can never give it the values of another.
std::string name_for_constant(const Array& values) {
  const std::string type = values.type().to_string();
  const uint64_t seed = XXH3_64bits(type.data(), type.size());
  const uint64_t hash = XXH3_64bits_withSeed(values.bytes().data(), values.bytes().size(), seed);
  return formatted("%s%016x", std::string(kComputedConstantPrefix), hash);
}

/// A constant tensor of `dtype`. The graph's own constants are scalars, so this one is a frozen parameter.
TensorRef frozen_parameter(Graph graph, DType dtype, const Array& elements) {
  const DType stored_dtype = parameter_dtype(dtype, elements);
  Array values = elements;
  if (stored_dtype != elements.dtype()) {
    values = require(Array::zeros(stored_dtype, elements.shape()));
    for (int64_t i = 0; i < values.shape().elements(); ++i) values.set(i, elements.at(i));
  }

  const std::string name = name_for_constant(values);
  TensorRef parameter = graph.find(name);
  if (!parameter.valid()) {
    parameter = Value(graph.parameter(name, values)).tensor();
    graph.freeze(parameter);
    GraphData::of(graph).nodes[GraphData::node_of(parameter)].imported.frozen_as = FrozenAs::kConstant;
  }
  return stored_dtype == dtype ? parameter : cast(parameter, dtype);
}

/// The error of a run in which an integer is poison, or does not fit in `bits`.
std::string bad_integer_message(const std::string& origin, int bits) {
  const std::string source = origin.empty() ? "" : " from " + origin;
  return formatted("an integer%s is undefined or too large for %d bits.", source, bits);
}

/// Returns some tensor of shape [batch, 1, ..., 1] and the given rank. Only its shape matters.
TensorRef any_batched_tensor(const Graph& graph, int rank) {
  for (const TensorRef& input : graph.inputs()) {
    if (!input.shape().batched()) continue;
    const TensorRef rows = reshape(input, {kBatch, input.shape().elements()});
    const TensorRef first_column = slice(rows, 1, 0, 1);
    return reshape(first_column, with_size(shape_of_ones(rank), 0, kBatch));
  }
  refuse("no input has a batch");
}

/// Steps `index` to the next element of `shape` in row-major order.
void advance_index(Sizes& index, const Shape& shape) {
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (++index[axis] != shape[axis]) return;
    index[axis] = 0;
  }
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
                      absl::FunctionRef<Number(const Sizes& index)> element) {
  if (!can_be_known(shape)) refuse("%s is too large to compute at import; the limit is 2^20", shape.to_string());

  const Shape sample = shape.at_batch(1);
  Known known;
  known.numbers.resize(sample.elements());
  Sizes index(shape.rank(), 0);
  for (Number& number : known.numbers) {
    number = element(index);
    // Folding computes in double, so round as the graph would have.
    if (dtype_of(type) == DType::kF32) number.value = converted(number.value, DType::kF32);
    advance_index(index, sample);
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

Number Value::at(const Sizes& index) const {
  // Broadcasting aligns the last axes. An axis of size 1, and the batch, have only one element to choose.
  const size_t extra_axes = index.size() - rank();
  int64_t offset = 0;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape_[axis] > 1) offset = offset * shape_[axis] + index[extra_axes + axis];
  }
  return numbers()[offset];
}

std::optional<double> Value::uniform() const {
  if (!is_known() || numbers().empty()) return std::nullopt;

  const Number first = numbers()[0];
  const auto equals_first = [&](const Number& number) { return number == first; };
  if (!first.is_plain() || !std::ranges::all_of(numbers().subspan(1), equals_first)) return std::nullopt;
  return first.value;
}

TensorRef Value::tensor() const {
  if (is_known()) {
    if (!known_->tensor.valid()) known_->tensor = materialize();
    return known_->tensor;
  }
  if (!is_wide()) return tensor_;

  // Narrow from f64 to i32. What does not fit becomes NaN first, so that one check catches it along with poison.
  const TensorRef not_too_large = where(tensor_ <= INT32_MAX, tensor_, NAN);
  const TensorRef in_range = where(tensor_ >= INT32_MIN, not_too_large, NAN);
  return cast(check_finite(in_range, bad_integer_message(origin, 32)), DType::kI32);
}

TensorRef Value::materialize() const {
  if (shape_.elements() == 0) refuse("a tensor without elements, %s, can only be joined to others", shape_.to_string());
  Graph graph = graph_;
  const DType dtype = dtype_of(type_);

  if (const std::optional<double> value = uniform()) {
    check_fits(*value, dtype);
    const TensorRef scalar = graph.constant(*value, dtype);
    return repeated_to(rank() > 0 ? reshape(scalar, shape_of_ones(rank())) : scalar, shape_);
  }

  const Array sample = require(Array::zeros(DType::kF64, shape_.at_batch(1)));
  std::ranges::transform(numbers(), sample.values<double>().begin(), &Number::plain);
  return repeated_to(frozen_parameter(graph, dtype, sample), shape_);
}

bool Value::is_wide() const {
  if (is_float()) return false;
  if (!is_known()) return tensor_.dtype() == DType::kF64;
  return !std::ranges::all_of(numbers(), fits_i32, &Number::value);
}

TensorRef Value::wide_tensor() const {
  if (is_known() && is_wide()) return Value(graph_, Type::kDouble, shape_, {known_->numbers}).tensor();
  const TensorRef storage = is_known() ? tensor() : tensor_;
  return storage.dtype() == DType::kF64 ? storage : cast(storage, DType::kF64);
}

TensorRef Value::checked_wide_tensor() const {
  return is_wide() ? check_finite(wide_tensor(), bad_integer_message(origin, 53)) : wide_tensor();
}

Value Value::rearranged_as(const TensorRef& tensor) const {
  Value result(type_, tensor);
  result.origin = origin;
  return result;
}

Value Value::retyped(Type type) const {
  Value result = *this;
  result.type_ = type;
  return result;
}

Value scalar_value(const Graph& graph, Type type, double value) {
  return Value::tabulate(graph, type, {}, [&](const Sizes&) { return Number{value}; });
}

Value list_of(const Graph& graph, Type type, std::span<const double> values) {
  const auto element = [&](const Sizes& index) { return Number{values[index[0]]}; };
  return Value::tabulate(graph, type, {std::ssize(values)}, element);
}

Value arange(const Graph& graph, int64_t count) {
  const auto element = [](const Sizes& index) { return Number{static_cast<double>(index[0])}; };
  return Value::tabulate(graph, Type::kInt64, {count}, element);
}

TensorRef repeated_to(TensorRef x, const Shape& shape) {
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (Value(x).size(axis) == shape[axis]) continue;
    if (shape[axis] == kBatch) {
      // Only an input knows the batch size. where(input, x, x) is x whatever the input holds, but has its batch.
      x = where(any_batched_tensor(x.graph(), shape.rank()), x, x);
    } else {
      x = repeat(x, axis, shape[axis]);
    }
  }
  return Value(x).tensor();
}

}  // namespace lazuli::onnx_import
