#include "lazuli/ops/reduction/reduce.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/formula_gradient.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli {
namespace {

const char* name_of(ReduceKind kind) {
  constexpr std::array kNames = {"sum", "mean", "max"};
  return kNames[static_cast<size_t>(kind)];
}

/// `x` with size 1 along `axes`.
Shape kept_shape(Shape x, const std::vector<int64_t>& axes) {
  for (const int64_t axis : axes) x = with_size(x, from_front(axis, x), 1);
  return x;
}

/// Turns a sum into a mean: it divides by the number of elements of `whole` that are reduced into each one of `kept`.
class DivideByCount final : public FormulaOperation {
 public:
  DivideByCount(const Shape& whole, const Shape& kept)
      : DivideByCount(whole.elements() / kept.elements(), whole.batched() && !kept.batched()) {}

  Scalar formula(const Point& point) const override {
    const auto count = static_cast<double>(count_);
    return point[0] / (times_batch_ ? count * batch_size(point[0]) : count);
  }

 private:
  DivideByCount(int64_t count, bool times_batch)
      : FormulaOperation("DivideByCount", Attributes{{"", count}, {"times_batch", times_batch}}, 1),
        count_(count),
        times_batch_(times_batch) {}

  int64_t count_;
  bool times_batch_;
};

/// Inputs: x and its maximum. Gives 1 where they are equal, else 0.
class MaxMask final : public FormulaOperation {
 public:
  MaxMask() : FormulaOperation("MaxMask", Attributes(), 2) {}
  Scalar formula(const Point& point) const override { return where(equal(point[0], point[1]), 1, 0); }
};

TensorRef reduce_gradient(ReduceKind kind, const std::vector<int64_t>& axes, const Backward& backward) {
  const Shape whole = backward.input().shape();
  const Shape kept = kept_shape(whole, axes);
  TensorRef gradient = reshape(backward.gradient, kept);
  if (kind == ReduceKind::kMax) {
    // The elements that equal the maximum share its gradient evenly.
    const TensorRef mask =
        add_builtin(std::make_shared<MaxMask>(), {backward.input(), reshape(backward.output, kept)}, {});
    return gradient / sum(mask, axes, /*keepdims=*/true) * mask;
  }

  if (kind == ReduceKind::kMean)
    gradient = add_builtin_formula(std::make_shared<DivideByCount>(whole, kept), {gradient});
  return broadcast_to(gradient, whole);
}

Attributes attributes_of(const std::vector<int64_t>& axes, bool keepdims) {
  return {{"axes", Sizes(axes.begin(), axes.end())}, {"keepdims", keepdims}};
}

/// min(x) is -max(-x).
class Minimum final : public Composite {
 public:
  Minimum(const std::vector<int64_t>& axes, bool keepdims) : maximum_(ReduceKind::kMax, axes, keepdims) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return maximum_.result_type(inputs); }
  TensorRef decompose(const Decomposition& node) const override {
    // Negating the lowest integer would overflow, but -1 - x reverses the order of them all.
    const auto reversed = [](const TensorRef& x) { return is_float(x.dtype()) ? -x : -1 - x; };
    return reversed(max(reversed(node[0]), maximum_.axes(), maximum_.keepdims()));
  }

 private:
  Reduce maximum_;
};

}  // namespace

Reduce::Reduce(ReduceKind kind, const std::vector<int64_t>& axes, bool keepdims)
    : DeviceOperation(
          "Reduce", Attributes{{"", name_of(kind)}, {"axes", Sizes(axes.begin(), axes.end())}, {"keepdims", keepdims}}),
      kind_(kind),
      axes_(axes),
      keepdims_(keepdims) {}

absl::StatusOr<TensorType> Reduce::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_count(inputs, 1));
  if (kind_ != ReduceKind::kMax)
    LZ_RETURN_IF_ERROR(kind_ == ReduceKind::kSum ? expect_numbers(inputs) : expect_floats(inputs));
  if (axes_.empty()) return invalid("axes cannot be empty");
  const Shape& x = inputs[0].shape();
  LZ_ASSIGN_OR_RETURN(const AxisSet reduced, resolve_axes(axes_, x));
  Sizes sizes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!reduced[axis] || keepdims_) sizes.push_back(reduced[axis] ? 1 : x[axis]);
  }
  return TensorType{inputs[0].type.dtype, Shape(sizes)};
}

void Reduce::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  const Shape& whole = inputs[0].shape();
  Operand result = output;
  result.type.shape = kept_shape(whole, axes_);

  const Opcode combine = kind_ == ReduceKind::kMax ? Opcode::kMax : Opcode::kAdd;
  if (!is_float(result.type.dtype)) {
    // Integers are reduced as i64, which wraps around to the same i32.
    const Operand wide = recorder.temporary({DType::kI64, result.shape()});
    recorder.reduce(combine, whole, {dense_view(inputs[0])}, broadcast_view(wide, whole),
                    [](auto x) { return cast(x[0], DType::kI64); });
    // The maximum of an empty batch is the lowest of its own type.
    const Exact lowest = traits_of(result.type.dtype).lowest;
    return recorder.map(result.shape(), {dense_view(wide)}, dense_view(result), [&](auto total) {
      return cast(kind_ == ReduceKind::kMax ? max(total[0], lowest) : total[0], result.type.dtype);
    });
  }

  // The reduce kernel writes to a temporary if a second kernel has to follow: a mean has yet to be divided, and a
  // reduce kernel cannot add a maximum to an output that accumulates.
  const bool direct = kind_ == ReduceKind::kSum || (kind_ == ReduceKind::kMax && !output.accumulate);
  const Operand combined = direct ? result : recorder.temporary(result.type);
  recorder.reduce(combine, whole, dense_view(inputs[0]), broadcast_view(combined, whole));

  if (kind_ == ReduceKind::kMean) {
    DivideByCount(whole, result.shape()).emit(recorder, {combined}, result);
  } else if (!direct) {
    recorder.copy(result.shape(), dense_view(combined), dense_view(result));
  }
}

TensorRef add_reduce(ReduceKind kind, const Arg& x, const std::vector<int64_t>& axes, bool keepdims) {
  const auto gradient = [kind, axes](const Backward& backward) { return reduce_gradient(kind, axes, backward); };
  return add_node(
      {name_of(kind), attributes_of(axes, keepdims), std::make_shared<Reduce>(kind, axes, keepdims), gradient}, {x});
}

TensorRef sum(const Arg& x, const std::vector<int64_t>& axes, bool keepdims) {
  return add_reduce(ReduceKind::kSum, x, axes, keepdims);
}
TensorRef mean(const Arg& x, const std::vector<int64_t>& axes, bool keepdims) {
  return add_reduce(ReduceKind::kMean, x, axes, keepdims);
}
TensorRef max(const Arg& x, const std::vector<int64_t>& axes, bool keepdims) {
  return add_reduce(ReduceKind::kMax, x, axes, keepdims);
}
TensorRef min(const Arg& x, const std::vector<int64_t>& axes, bool keepdims) {
  return add_composite("min", attributes_of(axes, keepdims), std::make_shared<Minimum>(axes, keepdims), {x});
}

}  // namespace lazuli
