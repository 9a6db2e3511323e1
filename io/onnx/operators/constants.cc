// Operators whose outputs are known at import.
#include <algorithm>
#include <cmath>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

Outputs constant(In in) {
  if (const auto* const value = in.find<double>("value_float")) return scalar_value(in.graph, Type::kFloat, *value);
  if (const auto* const value = in.find<int64_t>("value_int"))
    return scalar_value(in.graph, Type::kInt64, int64_as_double(*value));
  for (const char* name : {"value_floats", "value_ints"}) {
    if (in.attributes.contains(name)) return *in.attribute_or_input(name, 0);
  }
  return in.get<Value>("value");
}

Outputs constant_of_shape(In in) {
  return expanded(reshaped(in.get<Value>("value", scalar_value(in.graph, Type::kFloat, 0)), {}), shape_from(in[0]));
}

Outputs shape_of(In in) {
  const std::vector<Number> sizes = onnx_sizes(in[0]);
  const auto bound = [&](const char* name, int64_t otherwise) {
    const int64_t given = in.integer(name, otherwise);
    return std::clamp<int64_t>(given < 0 ? given + std::ssize(sizes) : given, 0, std::ssize(sizes));
  };
  const int64_t start = bound("start", 0);
  return Value::tabulate(in.graph, Type::kInt64, {std::max<int64_t>(bound("end", kMaxRank) - start, 0)},
                         [&](const Sizes& place) { return sizes[start + place[0]]; });
}

Outputs element_count(In in) {
  const Shape& shape = in[0].shape();
  const Number count = {static_cast<double>(shape.elements()), shape.batched() ? Unit::kBatchSize : Unit::kOne};
  return Value::tabulate(in.graph, Type::kInt64, {}, [&](const Sizes&) { return count; });
}

Outputs range(In in) {
  const double start = single_number(in[0]).plain();
  const Number limit = single_number(in[1]);
  const double step = single_number(in[2]).plain();
  if (start == 0 && step == 1 && limit == Number{1, Unit::kBatchSize})
    return Value::tabulate(in.graph, in[0].type(), {kBatch},
                           [](const Sizes&) { return Number{1, Unit::kSampleIndex}; });
  const Number count = {std::max(std::ceil((limit.plain() - start) / step), 0.0)};
  if (!in[0].is_float() && std::max(std::abs(start), std::abs(limit.value)) >= 0x1p53)
    refuse("its integers need more than 53 bits");
  return Value::tabulate(in.graph, in[0].type(), {count.integer()},
                         [&](const Sizes& place) { return Number{start + static_cast<double>(place[0]) * step}; });
}

constexpr auto kConstants = std::to_array<Operator>({
    {"Constant", constant, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", constant_of_shape, "value"},
    {"Range", range, "stash_type"},
    {"Shape", shape_of, "end start", Merged::kHandled},
    {"Size", element_count, "", Merged::kHandled},
});

}  // namespace

std::span<const Operator> constant_operators() { return kConstants; }

}  // namespace lazuli::onnx_import
