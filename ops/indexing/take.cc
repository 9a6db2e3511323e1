#include "lazuli/ops/indexing/take.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli {
namespace {

/// The start of each sample's row, from which the indices count.
View row_starts(const Operand& x) { return strided_view(x, {x.shape()[1], 0}); }

absl::Status check_rows(const Shape& x, const Shape& indices) {
  if (x.rank() == 2 && indices.rank() == 2 && x[0] == indices[0]) return absl::OkStatus();
  return invalid("the inputs must be [batch, n] and [batch, k], not %s and %s", x.to_string(), indices.to_string());
}

}  // namespace

Take::Take(double fill) : DeviceOperation("Take", Attributes{{"fill", fill}}), fill_(fill) {}

absl::StatusOr<TensorType> Take::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat, DType::kI32}));
  LZ_RETURN_IF_ERROR(check_rows(inputs[0].shape(), inputs[1].shape()));
  return TensorType{inputs[0].type.dtype, inputs[1].shape()};
}

void Take::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  Kernel kernel = make_kernel(KernelKind::kGather, output.shape(), {dense_view(inputs[1]), row_starts(inputs[0])},
                              {dense_view(output)});
  kernel.fill = fill_;
  Recording::of(recorder).indexed(std::move(kernel), inputs[1], /*limit=*/inputs[0].shape()[1], /*step=*/1);
}

TakeBackward::TakeBackward(int64_t size) : DeviceOperation("TakeBackward", Attributes{{"size", size}}), size_(size) {}

absl::StatusOr<TensorType> TakeBackward::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat, DType::kI32}));
  LZ_RETURN_IF_ERROR(check_rows(inputs[0].shape(), inputs[1].shape()));
  LZ_RETURN_IF_ERROR(expect_shape("the gradient", inputs[0], inputs[1].shape()));
  return TensorType{inputs[0].type.dtype, with_size(inputs[1].shape(), 1, size_)};
}

void TakeBackward::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  const Operand& gradient = inputs[0];
  const Operand& indices = inputs[1];
  const View rows = row_starts(recorder.cleared(output));

  Kernel kernel =
      make_kernel(KernelKind::kScatter, indices.shape(), {dense_view(indices), dense_view(gradient)}, {rows});
  Recording::of(recorder).indexed(std::move(kernel), indices, /*limit=*/size_, /*step=*/1);
}

TensorRef take(const Arg& x, const Arg& indices, double fill) {
  const auto gradient = [](const Backward& backward) {
    return add_builtin(std::make_shared<TakeBackward>(backward.input().shape()[1]),
                       {backward.gradient, backward.inputs[1]},
                       [](const Backward& second) { return take(second.gradient, second.inputs[1]); });
  };
  return add_indexed(1, {"take", {{"fill", fill}}, std::make_shared<Take>(fill), gradient}, {x, indices});
}

}  // namespace lazuli
