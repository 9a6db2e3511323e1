#include "lazuli/ops/shape/reshape.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli {

Reshape::Reshape(const Shape& shape) : DeviceOperation("Reshape", Attributes{{"", shape.sizes()}}), shape_(shape) {}

absl::StatusOr<TensorType> Reshape::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_count(inputs, 1));
  LZ_RETURN_IF_ERROR(check_graph_shape(shape_));

  // Sizes that are rounded, such as halves, may agree although their expressions differ. Each run then checks them.
  const Shape& x = inputs[0].shape();
  const bool is_usual = x.is_fixed_per_sample() && shape_.is_fixed_per_sample();
  const bool fits = is_usual
                        ? x.elements() == shape_.elements() && (x.batched() == shape_.batched() || x.elements() == 0)
                        : x.count() == shape_.count() || !(x.count() - shape_.count()).is_polynomial();
  if (!fits) {
    return invalid("%s and %s do not have the same number of elements%s", x.to_string(), shape_.to_string(),
                   x.is_fixed() && shape_.is_fixed() ? "" : (is_usual ? " at every batch size" : " at every size"));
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

TensorRef reshape(const Arg& x, const Shape& given) {
  Shape shape = given;
  if (std::ranges::count(given.sizes(), -1) == 1) {
    const auto axis = static_cast<int>(std::ranges::find(given.sizes(), -1) - given.sizes().begin());
    const Dim all = x.tensor().shape().count();
    const Dim others = without_axis(given, axis).count();
    if (others == 0 || is_less(0, all % others)) {
      const absl::Status cause = invalid("no size in place of the -1 gives %s the elements of %s", given.to_string(),
                                         x.tensor().shape().to_string());
      return GraphData::of(x.tensor().graph()).fail("reshape", cause, x.caller());
    }
    shape = with_size(given, axis, all / others);
  }

  const auto gradient = [](const Backward& backward) { return reshape(backward.gradient, backward.input().shape()); };
  Operation operation = {"reshape", {{"shape", shape.sizes()}}, std::make_shared<Reshape>(shape), gradient};
  operation.crosses_samples = x.tensor().shape().batched() != shape.batched();
  return add_node(std::move(operation), {x});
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
