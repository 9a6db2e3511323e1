#include "lazuli/ops/gradients.h"

#include <absl/strings/str_format.h>

#include <utility>
#include <vector>

#include "lazuli/device/recorder.h"
#include "lazuli/device/shape_rules.h"
#include "lazuli/ops/reduce.h"
#include "lazuli/ops/reshape.h"

namespace lazuli {
namespace {

/// Inputs: those of `forward`, then the gradient of its output. Gives input `which`'s share at each point.
class FormulaBackward final : public FormulaOperation {
 public:
  FormulaBackward(std::shared_ptr<const FormulaOperation> forward, int which)
      : FormulaOperation("FormulaBackward", absl::StrFormat("%s, input=%d", forward->to_string(), which),
                         forward->arity() + 1, forward->row_axis()),
        forward_(std::move(forward)),
        which_(which) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override { return inputs.back().type; }

  Scalar formula(const Point& point) const override {
    const Scalar output = forward_->formula({point.inputs.first(forward_->arity()), point.column});
    return differentiate(output, point[which_], point.inputs.back());
  }

 private:
  std::shared_ptr<const FormulaOperation> forward_;
  int which_;
};

class Broadcast final : public DeviceOperation {
 public:
  explicit Broadcast(const Shape& shape) : DeviceOperation("Broadcast", shape.to_string()), shape_(shape) {}

  absl::StatusOr<TensorType> result_type(Operands /*inputs*/) const override { return TensorType{DType::kF32, shape_}; }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    recorder.copy(shape_, broadcast_view(inputs[0], shape_), dense_view(output));
  }

 private:
  Shape shape_;
};

}  // namespace

TensorRef add_formula(const std::shared_ptr<const FormulaOperation>& operation, absl::Span<const Arg> inputs) {
  return add_internal(operation, inputs, [operation](const Backward& backward) {
    std::vector<Arg> arguments(backward.inputs.begin(), backward.inputs.end());
    arguments.emplace_back(backward.gradient);
    const TensorRef shares = add_formula(std::make_shared<FormulaBackward>(operation, backward.which), arguments);
    const std::optional<int64_t> row_axis = operation->row_axis();
    const Shape shape = backward.input().shape();
    return row_axis && shape.rank() < shares.shape().rank() ? sum(shares, {*row_axis}) : sum_to(shares, shape);
  });
}

TensorRef broadcast_to(const TensorRef& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return add_internal(std::make_shared<Broadcast>(shape), {x},
                      [](const Backward& backward) { return sum_to(backward.gradient, backward.input().shape()); });
}

TensorRef sum_to(const TensorRef& x, const Shape& shape) {
  const Shape whole = x.shape();
  const int missing = whole.rank() - shape.rank();
  std::vector<int64_t> axes;
  for (int axis = 0; axis < whole.rank(); ++axis) {
    if (axis < missing || shape[axis - missing] != whole[axis]) axes.push_back(axis);
  }
  if (axes.empty()) return x;
  const TensorRef summed = sum(x, axes);
  return summed.shape() == shape ? summed : reshape(summed, shape);
}

}  // namespace lazuli
