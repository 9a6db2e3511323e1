#include "lazuli/ops/shape/concat.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli {
namespace {

Dim from_start(Dim bound, Dim size) { return bound.is_fixed() && bound.size() < 0 ? bound + size : bound; }

Operation along_axis(Operation operation, int64_t axis, const TensorRef& x) {
  operation.crosses_samples = x.shape().batched() && from_front(axis, x.shape()) == 0;
  return operation;
}

/// A view of `operand` that begins at index `start` along `axis`.
View view_from(const Operand& operand, int64_t axis, int64_t start) {
  return dense_view(operand, start * dense_strides(operand.shape())[from_front(axis, operand.shape())]);
}

/// The shape in which a repeat is a broadcast: [batch if any, outer, times, inner]. `outer` merges the axes before
/// `axis`, and `inner` merges the rest.
Shape copies_shape(const Shape& x, int axis, int64_t times) {
  const int64_t inner = x[axis] * dense_strides(x)[axis];
  const Shape shape = {x.elements() / inner, times, inner};
  return x.batched() ? with_axis(shape, 0, kBatch) : shape;
}

/// Pads `x` with zeros to `size` elements along `axis`, so that x begins at index `start`.
TensorRef pad_axis(const TensorRef& x, int axis, int64_t start, int64_t size) {
  return add_builtin(std::make_shared<SliceBackward>(axis, start, size), {x}, [=](const Backward& backward) {
    return slice(backward.gradient, axis, start, start + backward.input().shape()[axis]);
  });
}

}  // namespace

Concat::Concat(int64_t axis) : DeviceOperation("Concat", Attributes{{"axis", axis}}), axis_(axis) {}

absl::StatusOr<TensorType> Concat::result_type(Operands inputs) const {
  if (inputs.empty()) return invalid("takes at least 1 input");
  const TensorType& first = inputs[0].type;
  LZ_ASSIGN_OR_RETURN(const int axis, resolve_axis(axis_, first.shape));
  Dim size = 0;
  for (const Operand& part : inputs) {
    if (part.type.dtype != first.dtype || part.shape().rank() != first.shape.rank() ||
        with_size(part.shape(), axis, first.shape[axis]) != first.shape) {
      return invalid("cannot join %s and %s along axis %d", first.to_string(), part.type.to_string(), axis_);
    }
    size = size + part.shape()[axis];
  }
  return TensorType{first.dtype, with_size(first.shape, axis, size)};
}

void Concat::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  int64_t start = 0;
  for (const Operand& part : inputs) {
    recorder.copy(part.shape(), dense_view(part), view_from(output, axis_, start));
    start += part.shape()[from_front(axis_, part.shape())];
  }
}

Slice::Slice(int64_t axis, Dim start, Dim stop)
    : DeviceOperation("Slice",
                      Attributes{{"axis", axis}, {"start", attribute_of(start)}, {"stop", attribute_of(stop)}}),
      axis_(axis),
      start_(start),
      stop_(stop) {}

absl::StatusOr<TensorType> Slice::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_count(inputs, 1));
  const Shape& x = inputs[0].shape();
  LZ_ASSIGN_OR_RETURN(const int axis, resolve_axis(axis_, x));
  const Dim start = from_start(start_, x[axis]);
  const Dim stop = from_start(stop_, x[axis]);
  if (is_less(start, 0) || is_less(stop, start) || is_less(x[axis], stop)) {
    return invalid("start %s and stop %s are out of order or out of range on axis %d of %s", start_.to_string(),
                   stop_.to_string(), axis_, x.to_string());
  }
  return TensorType{inputs[0].type.dtype, with_size(x, axis, stop - start)};
}

void Slice::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  const int64_t size = inputs[0].shape()[from_front(axis_, inputs[0].shape())];
  recorder.copy(output.shape(), view_from(inputs[0], axis_, from_start(start_, size).size()), dense_view(output));
}

SliceBackward::SliceBackward(int64_t axis, int64_t start, int64_t size)
    : DeviceOperation("SliceBackward", Attributes{{"axis", axis}, {"start", start}, {"size", size}}),
      axis_(axis),
      start_(start),
      size_(size) {}

absl::StatusOr<TensorType> SliceBackward::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
  const Shape& gradient = inputs[0].shape();
  LZ_ASSIGN_OR_RETURN(const int axis, resolve_sample_axis(axis_, gradient));
  if (start_ < 0 || size_ < gradient[axis] || start_ > size_ - gradient[axis]) {
    return invalid("%d values from %d do not lie within a size of %d", gradient[axis], start_, size_);
  }
  return TensorType{inputs[0].type.dtype, with_size(gradient, axis, size_)};
}

void SliceBackward::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  recorder.copy(inputs[0].shape(), dense_view(inputs[0]), view_from(recorder.cleared(output), axis_, start_));
}

Repeat::Repeat(int64_t axis, Dim times)
    : DeviceOperation("Repeat", Attributes{{"axis", axis}, {"times", attribute_of(times)}}),
      axis_(axis),
      times_(times) {}

absl::StatusOr<TensorType> Repeat::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_count(inputs, 1));
  const Shape& x = inputs[0].shape();
  LZ_ASSIGN_OR_RETURN(const int axis, resolve_axis(axis_, x));
  if (is_less(times_, 0)) return invalid("times cannot be %s", times_.to_string());
  return TensorType{inputs[0].type.dtype, with_size(x, axis, x[axis] * times_)};
}

void Repeat::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  const int axis = from_front(axis_, output.shape());
  const Shape domain = copies_shape(inputs[0].shape(), axis, times_.size());
  Operand x = inputs[0];
  x.type.shape = copies_shape(x.shape(), axis, 1);
  recorder.copy(domain, broadcast_view(x, domain), strided_view(output, dense_strides(domain)));
}

TensorRef concat(const std::vector<TensorRef>& parts, int64_t axis, Caller caller) {
  std::vector<Arg> inputs;
  inputs.reserve(parts.size());
  for (const TensorRef& part : parts) inputs.emplace_back(part, caller);

  const auto gradient = [axis](const Backward& backward) {
    const int resolved = from_front(axis, backward.output.shape());
    int64_t start = 0;
    for (int part = 0; part < backward.which; ++part) start += backward.inputs[part].shape()[resolved];
    return slice(backward.gradient, axis, start, start + backward.input().shape()[resolved]);
  };
  Operation operation = {"concat", {{"axis", axis}}, std::make_shared<Concat>(axis), gradient};
  for (const TensorRef& part : parts) {
    if (!operation.crosses_samples) operation = along_axis(std::move(operation), axis, part);
  }
  return add_node(std::move(operation), inputs);
}

TensorRef slice(const Arg& x, int64_t axis, Dim start, Dim stop) {
  const auto gradient = [axis, start](const Backward& backward) {
    const Shape shape = backward.input().shape();
    const int resolved = from_front(axis, shape);
    return pad_axis(backward.gradient, resolved, from_start(start, shape[resolved]).size(), shape[resolved]);
  };
  const Attributes attributes = {{"axis", axis}, {"start", attribute_of(start)}, {"stop", attribute_of(stop)}};
  return add_node(
      along_axis({"slice", attributes, std::make_shared<Slice>(axis, start, stop), gradient}, axis, x.tensor()), {x});
}

TensorRef repeat(const Arg& x, int64_t axis, Dim times) {
  const auto gradient = [axis, times](const Backward& backward) {
    const Shape shape = backward.input().shape();
    const int resolved = from_front(axis, shape);
    const TensorRef copies = reshape(backward.gradient, copies_shape(shape, resolved, times.size()));
    return reshape(sum_to(copies, copies_shape(shape, resolved, 1)), shape);
  };
  const Attributes attributes = {{"axis", axis}, {"times", attribute_of(times)}};
  return add_node(along_axis({"repeat", attributes, std::make_shared<Repeat>(axis, times), gradient}, axis, x.tensor()),
                  {x});
}

}  // namespace lazuli
