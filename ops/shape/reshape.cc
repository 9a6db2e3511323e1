#include "lazuli/ops/shape/reshape.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/operation.h"

namespace lazuli {

Reshape::Reshape(const Shape& shape) : DeviceOperation("Reshape", Attributes{{"", shape.sizes()}}), shape_(shape) {}

absl::StatusOr<TensorType> Reshape::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_count(inputs, 1));
  LZ_RETURN_IF_ERROR(check_shape(shape_));
  const Shape& x = inputs[0].shape();
  if (x.batched() != shape_.batched() || x.elements() != shape_.elements()) {
    return invalid("%s and %s do not have the same number of elements at every batch size", x.to_string(),
                   shape_.to_string());
  }
  return TensorType{inputs[0].type.dtype, shape_};
}

void Reshape::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  recorder.copy(shape_, strided_view(inputs[0], dense_strides(shape_)), dense_view(output));
}

Transpose::Transpose(const std::vector<int64_t>& axes) : Transpose("Transpose", axes) {}

Transpose::Transpose(std::string name, const std::vector<int64_t>& axes)
    : DeviceOperation(std::move(name), Attributes{{"axes", Sizes(axes.begin(), axes.end())}}), axes_(axes) {}

absl::StatusOr<TensorType> Transpose::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_count(inputs, 1));
  const Shape& x = inputs[0].shape();
  LZ_RETURN_IF_ERROR(resolve_axes(axes_, x).status());
  if (std::ssize(axes_) != x.rank()) return invalid("%s needs %d axes, not %d", x.to_string(), x.rank(), axes_.size());
  Sizes sizes;
  for (const int64_t axis : axes_) sizes.push_back(x[from_front(axis, x)]);
  return TensorType{inputs[0].type.dtype, Shape(sizes)};
}

void Transpose::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  const Sizes dense = dense_strides(inputs[0].shape());
  Sizes strides;
  for (const int64_t axis : axes_) strides.push_back(dense[from_front(axis, output.shape())]);
  recorder.copy(output.shape(), strided_view(inputs[0], strides), dense_view(output));
}

TensorRef reshape(const Arg& x, const Shape& shape) {
  const auto gradient = [](const Backward& backward) { return reshape(backward.gradient, backward.input().shape()); };
  return add_node({"reshape", {{"shape", shape.sizes()}}, std::make_shared<Reshape>(shape), gradient}, {x});
}

TensorRef transpose(const Arg& x, const std::vector<int64_t>& axes) {
  const auto gradient = [axes](const Backward& backward) {
    std::vector<int64_t> inverse(axes.size());
    for (int64_t i = 0; i < std::ssize(axes); ++i) inverse[from_front(axes[i], backward.output.shape())] = i;
    return transpose(backward.gradient, inverse);
  };
  return add_node(
      {"transpose", {{"axes", Sizes(axes.begin(), axes.end())}}, std::make_shared<Transpose>(axes), gradient}, {x});
}

}  // namespace lazuli
