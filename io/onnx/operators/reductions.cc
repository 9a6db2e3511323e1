// Reductions, ArgMax and ArgMin, and cumulative sums and products.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/io/onnx/values/integers.h"

namespace lazuli::onnx_import {
namespace {

using Axes = std::vector<int64_t>;

/// The identity element of kAdd, kMul, kMax or kMin, which is also the result of reducing nothing.
Number identity_of(Opcode opcode) {
  if (opcode == Opcode::kAdd) return 0;
  if (opcode == Opcode::kMul) return 1;
  return opcode == Opcode::kMax ? -INFINITY : INFINITY;
}

/// Reduces `axis` to size 1 by repeatedly combining one half with the other. Since it uses only elementwise operations,
/// it constant-folds, and it works for products, for which the graph has no reduction.
Value tree_reduced(Opcode opcode, Value x, int axis) {
  if (x.fixed_size(axis) == 0) {
    const Value identity = scalar_value(x.graph(), x.type(), identity_of(opcode));
    return expanded(identity, with_size(x.shape(), axis, 1));
  }

  for (int64_t size = x.fixed_size(axis); size > 1; size = x.fixed_size(axis)) {
    const int64_t half = size / 2;
    const Value pairs = binary(opcode, sliced(x, axis, 0, half), sliced(x, axis, half, half));
    const Value odd_one = sliced(x, axis, 2 * half, size % 2);
    x = concatenated({{pairs, odd_one}}, axis);
  }
  return x;
}

// The functions named reduce_* keep the reduced axes, with size 1.

template <Opcode kOpcode>
Value reduce_with(const Value& x, const Axes& axes) {
  if (x.is_known() || kOpcode == Opcode::kMul || axes.empty()) {
    Value result = x;
    for (const int64_t axis : axes) result = tree_reduced(kOpcode, result, x.axis(axis));
    return result;
  }

  const auto reduce = kOpcode == Opcode::kAdd ? sum : (kOpcode == Opcode::kMax ? max : min);
  const TensorRef result = reduce(x.tensor(), axes, /*keepdims=*/true);
  if (x.is_float()) return result;
  if (kOpcode == Opcode::kAdd) return x.rearranged_as(wrapped(result, x.type()));

  // A free axis may be empty, and the graph's type may have a wider range.
  return clamped(x.rearranged_as(result), traits_of(x.type()).lowest, traits_of(x.type()).highest);
}

Value reduce_sum(const Value& x, const Axes& axes) { return reduce_with<Opcode::kAdd>(x, axes); }
Value reduce_l1(const Value& x, const Axes& axes) { return reduce_sum(unary(Opcode::kAbs, x), axes); }
Value reduce_sum_square(const Value& x, const Axes& axes) { return reduce_sum(binary(Opcode::kMul, x, x), axes); }
Value reduce_log_sum(const Value& x, const Axes& axes) { return unary(Opcode::kLog, reduce_sum(x, axes)); }

Value reduce_l2(const Value& x, const Axes& axes) {
  if (axes.empty()) return unary(Opcode::kAbs, x);
  if (!x.is_float() || x.is_known()) {
    const Value squares = reduce_sum_square(cast_to(x, Type::kDouble), axes);
    return cast_to(unary(Opcode::kSqrt, squares), x.type());
  }

  const TensorRef scale = rescaling_factor(x.tensor(), axes);
  return scale * norm_from_squares(sum(square(x.tensor() / scale), axes, /*keepdims=*/true));
}

Value reduce_mean(const Value& x, const Axes& axes) {
  if (axes.empty()) return x;
  if (x.is_float() && !x.is_known()) return mean(x.tensor(), axes, /*keepdims=*/true);

  // What remains are constants and integers, which are summed in 64 bits.
  Dim count = 1;
  for (const int64_t axis : axes) count = count * x.size(axis);
  const Value terms = cast_to(x, x.is_float() ? Type::kDouble : Type::kInt64);
  return cast_to(reduce_sum(terms, axes) / Number::of_size(count), x.type());
}

/// log(sum(exp(x - m))) + m, where m is the maximum, so that no exponential overflows.
Value reduce_log_sum_exp(const Value& x, const Axes& axes) {
  if (x.is_empty()) return reduce_log_sum(x, axes);
  if (!x.is_float()) return cast_to(reduce_log_sum_exp(cast_to(x, Type::kDouble), axes), x.type());

  const TensorRef largest = stop_gradient(reduce_with<Opcode::kMax>(x, axes).tensor());
  const TensorRef shift = where(abs(largest) < INFINITY, largest, 0);
  const TensorRef total = reduce_sum(exp(x.tensor() - shift), axes).tensor();

  // A group that is all -inf gives -inf and has no gradient, like a softmax that is fully masked.
  const TensorRef is_empty = equal(total, 0);
  return where(is_empty, -INFINITY, log(where(is_empty, 1, total)) + shift);
}

template <Value (*kReduce)(const Value&, const Axes&)>
Outputs translate_reduction(In in) {
  const Value& x = in[0];
  const Sizes given = in.integers("axes", 1);
  Axes axes(given.begin(), given.end());
  if (axes.empty() && !in.flag("noop_with_empty_axes")) {
    axes.resize(x.rank());
    std::iota(axes.begin(), axes.end(), 0);
  }
  const AxisSet is_reduced = require(resolve_axes(axes, x.shape()));

  const Value result = kReduce(x, axes);
  if (in.flag("keepdims", true)) return result;

  Sizes kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!is_reduced[axis]) kept.push_back(x.shape()[axis]);
  }
  return reshaped(result, Shape(kept));
}

Value reversed(const Value& x, int axis) { return sliced(x, axis, x.size(axis) - 1, x.size(axis), -1); }

/// ArgMax if kSign is 1, and ArgMin if it is -1. The graph's argmax finds the first of several equal elements, so to
/// find the last, the axis is reversed.
template <int kSign>
Outputs translate_arg_extremum(In in) {
  const int axis = in.axis(0);
  const bool wants_last = in.flag("select_last_index");
  Value x = wants_last ? reversed(in[0], axis) : in[0];

  // Negating the lowest integer would overflow, but -1 - x reverses the order of them all.
  if (kSign < 0)
    x = x.is_float() ? unary(Opcode::kNeg, x) : scalar_value(in.graph, Type::kInt64, -1) - cast_to(x, Type::kInt64);
  const Value index(Type::kInt64, argmax(x.tensor(), axis, in.flag("keepdims", true)));
  return wants_last ? size_value(in.graph, x.size(axis) - 1) - index : index;
}

/// Moves x along the axis, and fills the gap with the identity element.
Value shifted(Opcode opcode, const Value& x, int axis, Dim distance) {
  const Value identity = scalar_value(x.graph(), x.type(), identity_of(opcode));
  const Value gap = expanded(identity, with_size(x.shape(), axis, distance));
  return concatenated({{gap, sliced(x, axis, 0, x.size(axis) - distance)}}, axis);
}

Value scanned(Opcode opcode, Value x, int axis) {
  if (opcode == Opcode::kAdd && !x.is_known()) {
    const TensorRef sums = cumsum(x.tensor(), axis);
    return x.rearranged_as(x.is_float() ? sums : wrapped(sums, x.type()));
  }

  // A Hillis-Steele scan. After round k, each element has been combined with the 2^k - 1 elements before it.
  for (int64_t distance = 1; distance < x.fixed_size(axis); distance *= 2)
    x = binary(opcode, x, shifted(opcode, x, axis, distance));
  return x;
}

template <Opcode kOpcode>
Outputs translate_scan(In in) {
  const int axis = in[0].axis(single_number(in[1]).integer());
  Value x = in.flag("reverse") ? reversed(in[0], axis) : in[0];
  if (in.flag("exclusive")) x = with_equal_size(shifted(kOpcode, x, axis, min(x.size(axis), 1)), axis, x.size(axis));
  x = scanned(kOpcode, x, axis);
  return in.flag("reverse") ? reversed(x, axis) : x;
}

constexpr std::string_view kReduceAttributes = "axes keepdims noop_with_empty_axes";

constexpr auto kReductions = std::to_array<Operator>({
    {"ArgMax", translate_arg_extremum<1>, "axis keepdims select_last_index"},
    {"ArgMin", translate_arg_extremum<-1>, "axis keepdims select_last_index"},
    {"CumProd", translate_scan<Opcode::kMul>, "exclusive reverse"},
    {"CumSum", translate_scan<Opcode::kAdd>, "exclusive reverse"},
    {"ReduceL1", translate_reduction<reduce_l1>, kReduceAttributes},
    {"ReduceL2", translate_reduction<reduce_l2>, kReduceAttributes},
    {"ReduceLogSum", translate_reduction<reduce_log_sum>, kReduceAttributes},
    {"ReduceLogSumExp", translate_reduction<reduce_log_sum_exp>, kReduceAttributes},
    {"ReduceMax", translate_reduction<reduce_with<Opcode::kMax>>, kReduceAttributes},
    {"ReduceMean", translate_reduction<reduce_mean>, kReduceAttributes},
    {"ReduceMin", translate_reduction<reduce_with<Opcode::kMin>>, kReduceAttributes},
    {"ReduceProd", translate_reduction<reduce_with<Opcode::kMul>>, kReduceAttributes},
    {"ReduceSum", translate_reduction<reduce_sum>, kReduceAttributes},
    {"ReduceSumSquare", translate_reduction<reduce_sum_square>, kReduceAttributes},
});

}  // namespace

std::span<const Operator> reduction_operators() { return kReductions; }

TensorRef rescaling_factor(const TensorRef& x, const std::vector<int64_t>& axes) {
  // The factor is the largest magnitude if that is extreme. Otherwise it is 1, so that dividing by it rounds nothing.
  const TensorRef largest = stop_gradient(max(abs(x), axes, /*keepdims=*/true));
  const TensorRef is_large = where(largest > 0x1p40, largest < INFINITY, 0);
  const TensorRef is_small = where(largest < 0x1p-40, largest > 0, 0);
  const TensorRef is_extreme = where(is_large, 1, is_small);
  return where(is_extreme, largest, 1);
}

}  // namespace lazuli::onnx_import
