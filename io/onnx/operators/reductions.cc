#include <algorithm>
#include <cmath>
#include <numeric>

#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/io/onnx/values/integers.h"

namespace lazuli::onnx_import {
namespace {

using Axes = std::vector<int64_t>;

double neutral_of(Opcode opcode, Type type) {
  if (opcode == Opcode::kAdd || opcode == Opcode::kMul) return opcode == Opcode::kAdd ? 0 : 1;
  if (type == Type::kBool) return opcode == Opcode::kMax ? 0 : 1;
  return opcode == Opcode::kMax ? -INFINITY : INFINITY;
}

/// Combines one half of `axis` with the other until one element is left.
Value by_halves(Opcode opcode, Value x, int axis) {
  if (x.fixed_size(axis) == 0)
    return expanded(scalar_value(x.graph(), x.type(), neutral_of(opcode, x.type())), with_size(x.shape(), axis, 1));
  for (int64_t size = x.size(axis); size > 1; size = x.size(axis)) {
    const int64_t half = size / 2;
    const Value pairs = binary(opcode, sliced(x, axis, 0, half), sliced(x, axis, half, half));
    x = concatenated({{pairs, sliced(x, axis, 2 * half, size % 2)}}, axis);
  }
  return x;
}

/// The axes stay, with size 1.
template <Opcode kOpcode>
Value combined(const Value& x, const Axes& axes) {
  if (x.is_known() || kOpcode == Opcode::kMul || axes.empty()) {
    Value result = x;
    for (const int64_t axis : axes) result = by_halves(kOpcode, result, x.axis(axis));
    return result;
  }
  const auto reduce = kOpcode == Opcode::kAdd ? sum : (kOpcode == Opcode::kMax ? max : min);
  if (x.is_float()) return reduce(x.tensor(), axes, /*keepdims=*/true);
  if (kOpcode == Opcode::kAdd) {
    const TensorRef terms = exact_operand(x);
    return integers_from_sums(sum(terms, axes, /*keepdims=*/true), sum(abs(terms), axes, /*keepdims=*/true), x.type());
  }
  return x.rearranged_as(reduce(x.wide_tensor(), axes, /*keepdims=*/true));
}

Value summed(const Value& x, const Axes& axes) { return combined<Opcode::kAdd>(x, axes); }
Value summed_sizes(const Value& x, const Axes& axes) { return summed(unary(Opcode::kAbs, x), axes); }
Value summed_squares(const Value& x, const Axes& axes) { return summed(binary(Opcode::kMul, x, x), axes); }
Value log_of_sum(const Value& x, const Axes& axes) { return unary(Opcode::kLog, summed(x, axes)); }

Value length(const Value& x, const Axes& axes) {
  if (axes.empty()) return unary(Opcode::kAbs, x);
  if (!x.is_float() || x.is_known())
    return cast_to(unary(Opcode::kSqrt, summed_squares(cast_to(x, Type::kDouble), axes)), x.type());
  const TensorRef scale = rescaling_factor(x.tensor(), axes);
  return scale * norm_from_squares(sum(square(x.tensor() / scale), axes, /*keepdims=*/true));
}

Value averaged(const Value& x, const Axes& axes) {
  if (axes.empty()) return x;
  const bool takes_batch = std::ranges::any_of(axes, [&](int64_t axis) { return x.size(axis) == kBatch; });
  if (x.is_float() && (!x.is_known() || takes_batch)) return mean(x.tensor(), axes, /*keepdims=*/true);
  // Integers are summed in 64 bits, and divided exactly.
  const Value terms = cast_to(x, x.is_float() ? Type::kDouble : Type::kInt64);
  const Value ones = expanded(scalar_value(x.graph(), terms.type(), 1), x.shape());
  const auto total = [&](const Value& each) {
    return summed(takes_batch ? Value(each.type(), each.storage_tensor()) : each, axes);
  };
  return cast_to(binary(Opcode::kDiv, total(terms), total(ones)), x.type());
}

Value log_of_summed_exp(const Value& x, const Axes& axes) {
  if (x.shape().elements() == 0) return log_of_sum(x, axes);
  if (!x.is_float()) return cast_to(log_of_summed_exp(cast_to(x, Type::kDouble), axes), x.type());
  const TensorRef largest = stop_gradient(combined<Opcode::kMax>(x, axes).tensor());
  const TensorRef shift = where(abs(largest) < INFINITY, largest, 0);
  const TensorRef total = summed(exp(x.tensor() - shift), axes).tensor();
  // A group of only -inf has no gradient, as in a softmax that is all masked.
  const TensorRef is_empty = equal(total, 0);
  return where(is_empty, -INFINITY, log(where(is_empty, 1, total)) + shift);
}

template <Value (*kReduce)(const Value&, const Axes&)>
Outputs reduction(In in) {
  const Value& x = in[0];
  const Sizes given = in.integers("axes", 1);
  Axes axes(given.begin(), given.end());
  if (axes.empty() && !in.flag("noop_with_empty_axes")) {
    axes.resize(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
  }
  const AxisSet reduced = require(resolve_axes(axes, x.shape()));
  const Value result = kReduce(x, axes);
  if (in.flag("keepdims", true)) return result;
  Sizes rest;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!reduced[axis]) rest.push_back(x.size(axis));
  }
  return reshaped(result, Shape(rest));
}

Value reversed(const Value& x, int axis) { return sliced(x, axis, x.fixed_size(axis) - 1, x.size(axis), -1); }

template <int kSign>
Outputs place_of_extreme(In in) {
  const int axis = in.axis(0);
  const bool from_end = in.flag("select_last_index");
  const Value x = cast_to(from_end ? reversed(in[0], axis) : in[0], in[0].is_float() ? in[0].type() : Type::kDouble);
  const TensorRef place = argmax(kSign > 0 ? x.tensor() : -x.tensor(), axis, in.flag("keepdims", true));
  return from_end ? cast(static_cast<double>(x.size(axis) - 1) - cast(place, DType::kF32), DType::kI32) : place;
}

/// Each round doubles the number of earlier elements that a place has taken in.
template <Opcode kOpcode>
Outputs cumulative(In in) {
  const int axis = in[0].axis(single_number(in[1]).integer());
  const int64_t size = in[0].fixed_size(axis);
  const auto shifted = [&](const Value& x, int64_t by) {
    const Value start = expanded(in.scalar(neutral_of(kOpcode, x.type())), with_size(x.shape(), axis, by));
    return concatenated({{start, sliced(x, axis, 0, size - by)}}, axis);
  };
  Value x = in.flag("reverse") ? reversed(in[0], axis) : in[0];
  if (in.flag("exclusive") && size > 0) x = shifted(x, 1);
  for (int64_t by = 1; by < size; by *= 2) x = binary(kOpcode, x, shifted(x, by));
  return in.flag("reverse") ? reversed(x, axis) : x;
}

constexpr std::string_view kOfReductions = "axes keepdims noop_with_empty_axes";

constexpr auto kReductions = std::to_array<Operator>({
    {"ArgMax", place_of_extreme<1>, "axis keepdims select_last_index"},
    {"ArgMin", place_of_extreme<-1>, "axis keepdims select_last_index"},
    {"CumProd", cumulative<Opcode::kMul>, "exclusive reverse"},
    {"CumSum", cumulative<Opcode::kAdd>, "exclusive reverse"},
    {"ReduceL1", reduction<summed_sizes>, kOfReductions},
    {"ReduceL2", reduction<length>, kOfReductions},
    {"ReduceLogSum", reduction<log_of_sum>, kOfReductions},
    {"ReduceLogSumExp", reduction<log_of_summed_exp>, kOfReductions},
    {"ReduceMax", reduction<combined<Opcode::kMax>>, kOfReductions},
    {"ReduceMean", reduction<averaged>, kOfReductions},
    {"ReduceMin", reduction<combined<Opcode::kMin>>, kOfReductions},
    {"ReduceProd", reduction<combined<Opcode::kMul>>, kOfReductions},
    {"ReduceSum", reduction<summed>, kOfReductions},
    {"ReduceSumSquare", reduction<summed_squares>, kOfReductions},
});

}  // namespace

std::span<const Operator> reduction_operators() { return kReductions; }

TensorRef rescaling_factor(const TensorRef& x, const std::vector<int64_t>& axes) {
  // Where no square overflows or vanishes the scale is 1, so that dividing by it rounds nothing.
  const TensorRef largest = stop_gradient(max(abs(x), axes, /*keepdims=*/true));
  const TensorRef is_large = where(largest > 0x1p40, largest < INFINITY, 0);
  const TensorRef is_small = where(largest < 0x1p-40, largest > 0, 0);
  return where(where(is_large, 1, is_small), largest, 1);
}

}  // namespace lazuli::onnx_import
