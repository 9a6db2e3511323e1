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
double identity_of(Opcode opcode, Type type) {
  if (opcode == Opcode::kAdd) return 0;
  if (opcode == Opcode::kMul) return 1;
  if (type == Type::kBool) return opcode == Opcode::kMax ? 0 : 1;
  return opcode == Opcode::kMax ? -INFINITY : INFINITY;
}

/// Reduces `axis` to size 1 by repeatedly combining one half with the other. Since it uses only elementwise operations,
/// it constant-folds, and it works for products, for which the graph has no reduction.
Value tree_reduced(Opcode opcode, Value x, int axis) {
  if (x.fixed_size(axis) == 0) {
    const Value identity = scalar_value(x.graph(), x.type(), identity_of(opcode, x.type()));
    return expanded(identity, with_size(x.shape(), axis, 1));
  }

  for (int64_t size = x.size(axis); size > 1; size = x.size(axis)) {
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
  if (x.is_float()) return reduce(x.tensor(), axes, /*keepdims=*/true);
  if (kOpcode != Opcode::kAdd) return x.rearranged_as(reduce(x.wide_tensor(), axes, /*keepdims=*/true));

  const TensorRef terms = exact_operand(x);
  const TensorRef magnitudes = sum(abs(terms), axes, /*keepdims=*/true);
  return integers_from_sums(sum(terms, axes, /*keepdims=*/true), magnitudes, x.type());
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
  const bool reduces_batch = std::ranges::any_of(axes, [&](int64_t axis) { return x.size(axis) == kBatch; });
  if (x.is_float() && (!x.is_known() || reduces_batch)) return mean(x.tensor(), axes, /*keepdims=*/true);

  // What remains are constants and integers. They are summed in 64 bits, and divided by a sum of ones, because the
  // count may include the batch size. A sum over the batch cannot be folded, so its terms are first moved into the
  // graph.
  const Value terms = cast_to(x, x.is_float() ? Type::kDouble : Type::kInt64);
  const Value ones = expanded(scalar_value(x.graph(), terms.type(), 1), x.shape());
  const auto total_of = [&](const Value& each) {
    return reduce_sum(reduces_batch ? Value(each.type(), each.storage_tensor()) : each, axes);
  };
  const Value count = total_of(ones);
  return cast_to(binary(Opcode::kDiv, total_of(terms), count), x.type());
}

/// log(sum(exp(x - m))) + m, where m is the maximum, so that no exponential overflows.
Value reduce_log_sum_exp(const Value& x, const Axes& axes) {
  if (x.shape().elements() == 0) return reduce_log_sum(x, axes);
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
    if (!is_reduced[axis]) kept.push_back(x.size(axis));
  }
  return reshaped(result, Shape(kept));
}

Value reversed(const Value& x, int axis) { return sliced(x, axis, x.fixed_size(axis) - 1, x.size(axis), -1); }

/// ArgMax if kSign is 1, and ArgMin if it is -1. The graph's argmax finds the first of several equal elements, so to
/// find the last, the axis is reversed.
template <int kSign>
Outputs translate_arg_extremum(In in) {
  const int axis = in.axis(0);
  const bool wants_last = in.flag("select_last_index");
  const Type float_type = in[0].is_float() ? in[0].type() : Type::kDouble;
  const Value x = cast_to(wants_last ? reversed(in[0], axis) : in[0], float_type);

  const TensorRef index = argmax(kSign > 0 ? x.tensor() : -x.tensor(), axis, in.flag("keepdims", true));
  if (!wants_last) return index;
  const auto last_index = static_cast<double>(x.size(axis) - 1);
  return cast(last_index - cast(index, DType::kF32), DType::kI32);
}

/// A Hillis-Steele scan. After round k, each element has been combined with the 2^k - 1 elements before it.
template <Opcode kOpcode>
Outputs translate_scan(In in) {
  const int axis = in[0].axis(single_number(in[1]).integer());
  const int64_t size = in[0].fixed_size(axis);

  // Moves x along the axis, and fills the gap with the identity element.
  const auto shifted = [&](const Value& x, int64_t distance) {
    const Value gap = expanded(in.scalar(identity_of(kOpcode, x.type())), with_size(x.shape(), axis, distance));
    return concatenated({{gap, sliced(x, axis, 0, size - distance)}}, axis);
  };

  Value x = in.flag("reverse") ? reversed(in[0], axis) : in[0];
  if (in.flag("exclusive") && size > 0) x = shifted(x, 1);
  for (int64_t distance = 1; distance < size; distance *= 2) x = binary(kOpcode, x, shifted(x, distance));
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
