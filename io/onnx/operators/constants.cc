// Operators whose outputs are known at import.
#include <algorithm>
#include <cmath>

#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/io/onnx/values/integers.h"

namespace lazuli::onnx_import {
namespace {

Outputs translate_constant(In in) {
  if (const auto* const value = in.find<double>("value_float")) return scalar_value(in.graph, Type::kFloat, *value);
  if (const auto* const value = in.find<int64_t>("value_int"))
    return scalar_value(in.graph, Type::kInt64, int64_as_double(*value));
  for (const char* name : {"value_floats", "value_ints"}) {
    if (in.attributes.contains(name)) return *in.attribute_or_input(name, 0);
  }
  return in.get<Value>("value");
}

Outputs translate_constant_of_shape(In in) {
  const auto fill = in.get<Value>("value", scalar_value(in.graph, Type::kFloat, 0));
  return expanded(reshaped(fill, {}), shape_from(in[0]));
}

/// The sizes of the axes from "start" to "end", which are clamped as the bounds of a Python slice are.
Outputs translate_shape(In in) {
  const std::vector<Number> sizes = onnx_sizes(in[0]);
  const int64_t rank = std::ssize(sizes);
  const auto bound = [&](const char* name, int64_t otherwise) {
    const int64_t given = in.integer(name, otherwise);
    return std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
  };

  const int64_t start = bound("start", 0);
  const int64_t count = std::max<int64_t>(bound("end", rank) - start, 0);
  return Value::tabulate(in.graph, Type::kInt64, {count}, [&](const Sizes& index) { return sizes[start + index[0]]; });
}

Outputs translate_size(In in) {
  const Shape& shape = in[0].shape();
  const Number count = {static_cast<double>(shape.elements()), shape.batched() ? Unit::kBatchSize : Unit::kOne};
  return Value::tabulate(in.graph, Type::kInt64, {}, [&](const Sizes&) { return count; });
}

Outputs translate_range(In in) {
  const double start = single_number(in[0]).plain();
  const Number limit = single_number(in[1]);
  const double step = single_number(in[2]).plain();

  // Range(0, batch, 1) gives each sample its own index. Models use it to index one element per sample.
  if (start == 0 && step == 1 && limit == Number{1, Unit::kBatchSize}) {
    const auto own_index = [](const Sizes&) { return Number{1, Unit::kSampleIndex}; };
    return Value::tabulate(in.graph, in[0].type(), {kBatch}, own_index);
  }

  const Number count = {std::max(std::ceil((limit.plain() - start) / step), 0.0)};
  if (!in[0].is_float() && (is_inexact(start) || is_inexact(limit.value)))
    refuse("its integers need more than 53 bits");
  const auto element = [&](const Sizes& index) { return Number{start + static_cast<double>(index[0]) * step}; };
  return Value::tabulate(in.graph, in[0].type(), {count.integer()}, element);
}

constexpr auto kConstants = std::to_array<Operator>({
    {"Constant", translate_constant, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", translate_constant_of_shape, "value"},
    {"Range", translate_range, "stash_type"},
    {"Shape", translate_shape, "end start", Merged::kHandled},
    {"Size", translate_size, "", Merged::kHandled},
});

}  // namespace

std::span<const Operator> constant_operators() { return kConstants; }

}  // namespace lazuli::onnx_import
