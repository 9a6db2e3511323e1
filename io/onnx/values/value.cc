#include "lazuli/io/onnx/values/value.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/element.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

/// The first type that is computed in `dtype` and has all its values.
Type type_of(DType dtype) {
  const auto is_match = [&](const TypeTraits& row) {
    return row.stored == dtype && (is_float(dtype) || row.highest == traits_of(dtype).highest);
  };
  return static_cast<Type>(std::ranges::find_if(kTypes, is_match) - kTypes.begin());
}

Number nearest_in(Type type, const Number& number) {
  if (!number.is_plain() || is_float_type(type)) return number;
  return std::clamp<Exact>(converted(number.plain(), DType::kI64), traits_of(type).lowest, traits_of(type).highest);
}

/// A constant is named by a hash of its contents, so that a file of weights can never give it the values of another.
std::string name_for_constant(const Array& values) {
  const std::string type = values.type().to_string();
  const uint64_t seed = XXH3_64bits(type.data(), type.size());
  const uint64_t hash = XXH3_64bits_withSeed(values.bytes().data(), values.bytes().size(), seed);
  return formatted("%s%016x", std::string(kComputedConstantPrefix), hash);
}

/// The graph's own constants are scalars, so a constant tensor is a frozen parameter.
TensorRef frozen_parameter(Graph graph, const Array& values) {
  const std::string name = name_for_constant(values);
  TensorRef parameter = graph.find(name);
  if (!parameter.valid()) {
    parameter = graph.parameter(name, values);
    require(GraphData::of(graph).failure);
    graph.freeze(parameter);
    GraphData::of(graph).nodes[GraphData::node_of(parameter)].imported.frozen_as = FrozenAs::kConstant;
  }
  return parameter;
}

TensorRef constant_of(Graph graph, const Number& number, DType dtype) {
  if (number.is_plain()) return graph.constant(number.plain(), dtype);
  const TensorRef numerator = graph.constant(number.numerator(), dtype);
  return number.denominator() == 1 ? numerator : numerator / number.denominator();
}

/// Steps `index` to the next element of `shape` in row-major order.
void advance_index(Sizes& index, const Shape& shape) {
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (++index[axis] != shape[axis]) return;
    index[axis] = 0;
  }
}

}  // namespace

bool can_be_known(const Shape& shape) {
  require(check_graph_shape(shape));
  return shape.is_fixed() && shape.elements() <= kMaxKnownElements;
}

Value::Value(const TensorRef& tensor) : Value(type_of(tensor.dtype()), tensor) {}

Value::Value(Type type, const TensorRef& tensor)
    : graph_(tensor.graph()),
      type_(type),
      shape_(tensor.shape()),
      tensor_(tensor.dtype() == dtype_of(type) ? tensor : cast(tensor, dtype_of(type))) {
  require(GraphData::of(graph_).failure);
  if (shape_.is_fixed() && is_empty()) known_ = std::make_shared<Known>();
}

Value::Value(const Graph& graph, Type type, Shape shape, Known known)
    : graph_(graph), type_(type), shape_(std::move(shape)), known_(std::make_shared<Known>(std::move(known))) {}

std::optional<Value> Value::fold(const Graph& graph, Type type, const Shape& shape,
                                 absl::FunctionRef<std::optional<Number>(const Sizes& index)> element) {
  if (!can_be_known(shape)) return std::nullopt;

  Known known;
  known.numbers.reserve(shape.elements());
  Sizes index(shape.rank(), 0);
  for (int64_t left = shape.elements(); left > 0; --left, advance_index(index, shape)) {
    const std::optional<Number> number = element(index);
    if (!number) return std::nullopt;
    // Round as the graph would have.
    known.numbers.push_back(number->is_plain() ? converted(number->plain(), dtype_of(type)) : *number);
  }
  return Value(graph, type, shape, std::move(known));
}

Value Value::tabulate(const Graph& graph, Type type, const Shape& shape,
                      absl::FunctionRef<Number(const Sizes& index)> element) {
  const std::optional<Value> known = fold(graph, type, shape, element);
  if (!known) refuse("%s cannot be computed at import; the limit is 2^20 elements", shape.to_string());
  return *known;
}

Value Value::stored(const Graph& graph, Type type, const Array& elements) {
  int64_t next = 0;
  const auto element = [&](const Sizes&) {
    return Number(read_element(elements.bytes().data(), elements.dtype(), next++));
  };
  const std::optional<Value> known = fold(graph, type, elements.shape(), element);
  return known ? *known : Value(type, frozen_parameter(graph, elements));
}

std::span<const Number> Value::numbers() const {
  if (is_known()) return known_->numbers;
  const std::string label = name.empty() ? tensor_.name() : name;
  refuse("%s is computed from the data, its sizes or the weights, but must be a constant",
         label.empty() ? "an input" : quote(label));
}

Number Value::at(const Sizes& index) const {
  // Broadcasting aligns the last axes. An axis of size 1 has only one element to choose.
  const size_t extra_axes = index.size() - rank();
  int64_t offset = 0;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape_[axis] > 1) offset = offset * shape_[axis] + index[extra_axes + axis];
  }
  return numbers()[offset];
}

std::optional<Exact> Value::uniform() const {
  if (!is_known() || numbers().empty()) return std::nullopt;

  const Number first = numbers()[0];
  const auto equals_first = [&](const Number& number) { return number == first; };
  if (!first.is_plain() || !std::ranges::all_of(numbers().subspan(1), equals_first)) return std::nullopt;
  return first.plain();
}

bool Value::is_symbolic() const { return is_known() && !std::ranges::all_of(numbers(), &Number::is_plain); }

TensorRef Value::tensor() const {
  if (!is_known()) return tensor_;
  if (!known_->tensor.valid()) known_->tensor = materialize();
  return known_->tensor;
}

TensorRef Value::materialize() const {
  const DType dtype = dtype_of(type_);
  if (is_empty() || uniform() || rank() == 0) {
    const TensorRef scalar = constant_of(graph_, is_empty() ? Number() : numbers()[0], dtype);
    return rank() > 0 && shape_.elements() == 1 ? reshape(scalar, shape_) : broadcast_to(scalar, shape_);
  }

  if (is_symbolic()) {
    std::vector<TensorRef> elements;
    for (const Number& number : numbers()) elements.push_back(reshape(constant_of(graph_, number, dtype), {1}));
    return reshape(concat(elements, 0), shape_);
  }

  const Array values = require(Array::zeros(dtype, shape_));
  for (int64_t i = 0; i < shape_.elements(); ++i) write_element(values.bytes().data(), dtype, i, numbers()[i].plain());
  return frozen_parameter(graph_, values);
}

Value Value::retyped(Type type) const {
  Value result = *this;
  result.type_ = type;
  return result;
}

Value sequence_value(const Graph& graph, Sequence sequence) {
  Value value = scalar_value(graph, Type::kInt64, 0);
  value.sequence = std::make_shared<Sequence>(std::move(sequence));
  return value;
}

Value scalar_value(const Graph& graph, Type type, const Number& value) {
  return Value::tabulate(graph, type, {}, [&](const Sizes&) { return nearest_in(type, value); });
}

Value list_of(const Graph& graph, Type type, std::span<const Exact> values) {
  return Value::tabulate(graph, type, {std::ssize(values)},
                         [&](const Sizes& index) { return nearest_in(type, values[index[0]]); });
}

Value size_value(const Graph& graph, Dim size) { return scalar_value(graph, Type::kInt64, Number::of_size(size)); }

Value iota(const Graph& graph, Dim count) {
  const auto element = [](const Sizes& index) { return Number(index[0]); };
  const std::optional<Value> known = Value::fold(graph, Type::kInt64, {count}, element);
  return known ? *known : Value(Type::kInt64, arange(graph, count));
}

}  // namespace lazuli::onnx_import
