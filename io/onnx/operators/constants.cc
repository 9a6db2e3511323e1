// Operators whose outputs follow from constants and sizes.
#include <algorithm>
#include <cmath>

#include "lazuli/device/tensor/element.h"
#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/io/onnx/values/integers.h"

namespace lazuli::onnx_import {
namespace {

Outputs translate_constant(In in) {
  if (const auto* const value = in.find<double>("value_float")) return scalar_value(in.graph, Type::kFloat, *value);
  if (const auto* const value = in.find<int64_t>("value_int")) return scalar_value(in.graph, Type::kInt64, *value);
  for (const char* name : {"value_floats", "value_ints"}) {
    if (in.attributes.contains(name)) return *in.attribute_or_input(name, 0);
  }
  return in.get<Value>("value");
}

Outputs translate_constant_of_shape(In in) {
  const auto fill = in.get<Value>("value", scalar_value(in.graph, Type::kFloat, 0));
  return expanded(reshaped(fill, {}), shape_from(in.sizes(0)));
}

/// The sizes of the axes from "start" to "end", which are clamped as the bounds of a Python slice are.
Outputs translate_shape(In in) {
  const Sizes sizes = onnx_shape(in[0]).sizes();
  const int64_t rank = std::ssize(sizes);
  const auto bound = [&](const char* name, int64_t otherwise) {
    const int64_t given = in.integer(name, otherwise);
    return std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
  };

  const int64_t start = bound("start", 0);
  const int64_t count = std::max<int64_t>(bound("end", rank) - start, 0);
  return Value::tabulate(in.graph, Type::kInt64, {count},
                         [&](const Sizes& index) { return Number::of_size(sizes[start + index[0]]); });
}

/// For bounds that are known, and a step that is a plain number.
Dim count_of_range(const Value& start, const Value& limit, Exact step) {
  if (step == 0) refuse("its step is 0");
  const auto fixed_count = [&](Exact distance) {
    return Number(std::max<Exact>(std::ceil(converted(distance / step, DType::kF64)), 0)).integer();
  };
  if (!start.is_symbolic() && !limit.is_symbolic())
    return fixed_count(single_number(limit).plain() - single_number(start).plain());

  const Value distance = cast_to(limit, Type::kDouble) - cast_to(start, Type::kDouble);
  return single_number(binary(Opcode::kMax, step == 1 && !start.is_float() ? distance : rounded_up(distance / step), 0))
      .whole();
}

Dim count_of_range(In in, const Value& start, Value limit, const Value& step) {
  const bool counts_up = !start.is_float() && start.uniform() == 0 && step.uniform() > 0;
  if (counts_up && !limit.is_known()) limit = in.measurer->known(binary(Opcode::kMax, limit, 0));
  const bool are_bounds_known = start.is_known() && limit.is_known();
  if (are_bounds_known && step.uniform()) return count_of_range(start, limit, *step.uniform());
  if (are_bounds_known && step.is_known() && !start.is_float() && single_number(step).is_nonnegative()) {
    const Dim distance = max(single_number(limit).whole() - single_number(start).whole(), 0);
    const Dim stride = single_number(step).whole();
    return distance % stride == 0 ? distance / stride : (distance + stride - 1) / stride;
  }
  const Type type = start.is_float() ? start.type() : Type::kDouble;
  const Value count = rounded_up((cast_to(limit, type) - cast_to(start, type)) / cast_to(step, type));
  return single_number(in.measurer->known(cast_to(binary(Opcode::kMax, count, 0), Type::kInt64))).whole();
}

Outputs translate_range(In in) {
  const Value start = reshaped(in[0], {});
  const Value step = reshaped(in[2], {});
  const Dim count = count_of_range(in, start, reshaped(in[1], {}), step);

  // Floats are rounded only once, unless that would take f64 on the device.
  const bool folds = can_be_known({count}) && start.is_known() && step.is_known();
  const Type type = start.is_float() && folds ? Type::kDouble : start.type();
  Value range = cast_to(iota(in.graph, count), type);
  if (step.uniform() != 1) range = range * cast_to(step, type);
  if (start.uniform() != 0) range = range + cast_to(start, type);
  return cast_to(range, start.type());
}

constexpr auto kConstants = std::to_array<Operator>({
    {"Constant", translate_constant, "value value_float value_floats value_int value_ints"},
    {"ConstantOfShape", translate_constant_of_shape, "value"},
    {"Range", translate_range, "stash_type"},
    {"Shape", translate_shape, "end start", Merged::kHandled},
    {"Size", [](In in) -> Outputs { return size_value(in.graph, in[0].shape().count()); }, "", Merged::kHandled},
});

}  // namespace

std::span<const Operator> constant_operators() { return kConstants; }

}  // namespace lazuli::onnx_import
