#include "lazuli/ops/indexing/gather.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli {
namespace {

Attributes attributes_of(GatherForm form) { return {{"axis", form.axis}, {"shared", form.shares_indices}}; }

Attributes attributes_of(GatherForm form, const Shape& source) {
  Attributes attributes = attributes_of(form);
  attributes.emplace_back("", source.sizes());
  return attributes;
}

/// Records a gather from `whole` into `picked`, or with KernelKind::kScatter a scatter from `picked` into `whole`.
void record_gather_or_scatter(Recorder& recorder, KernelKind kind, GatherForm form, const Operand& whole,
                              const Operand& indices, const Operand& picked) {
  const int axis = from_front(form.axis, whole.shape());
  View index_view = dense_view(indices);
  if (form.shares_indices) {
    index_view.strides.assign(whole.shape().rank(), 0);
    index_view.strides[axis] = 1;
  }

  // The view of `whole` stands still along the axis. The kernel moves along it by index * step instead.
  View from = dense_view(whole);
  View to = dense_view(picked);
  const int64_t step = std::exchange(from.strides[axis], 0);
  if (kind == KernelKind::kScatter) std::swap(from, to);

  Kernel kernel = make_kernel(kind, picked.shape(), {index_view, from}, {to});
  Recording::of(recorder).indexed(std::move(kernel), indices, /*limit=*/whole.shape()[axis], step);
}

/// Inputs: the gradient of what was gathered, indices. Gives the gradient of x, which has `shape`.
class GatherBackward final : public DeviceOperation {
 public:
  GatherBackward(GatherForm form, const Shape& shape)
      : DeviceOperation("GatherBackward", attributes_of(form, shape)), form_(form), shape_(shape) {}

  absl::StatusOr<TensorType> result_type(Operands inputs) const override {
    return TensorType{inputs[0].type.dtype, shape_};
  }

  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override {
    record_gather_or_scatter(recorder, KernelKind::kScatter, form_, recorder.cleared(output), inputs[1], inputs[0]);
  }

 private:
  GatherForm form_;
  Shape shape_;
};

}  // namespace

TensorRef add_gather_backward(const TensorRef& picked, const TensorRef& indices, GatherForm form, const Shape& shape) {
  return add_builtin(
      std::make_shared<GatherBackward>(form, shape), {picked, indices},
      [form](const Backward& backward) { return add_gather(backward.gradient, backward.inputs[1], form); });
}

TensorRef add_gather(const Arg& x, const Arg& indices, GatherForm form) {
  const auto gradient = [form](const Backward& backward) {
    return add_gather_backward(backward.gradient, backward.inputs[1], form, backward.input().shape());
  };
  const char* const name = form.shares_indices ? "index_select" : "gather";
  Operation operation = {name, {{"axis", form.axis}}, std::make_shared<Gather>(form), gradient};
  const Shape source = x.tensor().shape();
  const bool is_along_first_axis = from_front(form.axis, source) == 0;
  const bool keeps_samples =
      form.shares_indices || is_along_first_axis || indices.tensor().shape().batched() == source.batched();
  operation.crosses_samples = (source.batched() && is_along_first_axis) || !keeps_samples;
  return add_indexed(1, std::move(operation), {x, indices});
}

Gather::Gather(GatherForm form) : DeviceOperation("Gather", attributes_of(form)), form_(form) {}

absl::StatusOr<TensorType> Gather::result_type(Operands inputs) const {
  const auto& [dtype, x] = inputs[0].type;
  const Shape& indices = inputs[1].shape();
  LZ_RETURN_IF_ERROR(expect(inputs, {dtype, DType::kI32}));
  LZ_ASSIGN_OR_RETURN(const int axis, resolve_axis(form_.axis, x));
  if (form_.shares_indices) {
    if (indices.rank() == 1) return TensorType{dtype, with_size(x, axis, indices[0])};
    return invalid("the indices must be a list, not %s", indices.to_string());
  }

  bool fits = indices.rank() == x.rank();
  for (int other = 0; fits && other < x.rank(); ++other) {
    fits = other == axis || (indices[other] == kBatch ? x[other] == kBatch : !is_less(x[other], indices[other]));
  }
  if (fits) return TensorType{dtype, indices};
  return invalid("the indices %s need the rank of %s, and must fit within it beside axis %d", indices.to_string(),
                 x.to_string(), form_.axis);
}

void Gather::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  record_gather_or_scatter(recorder, KernelKind::kGather, form_, inputs[0], inputs[1], output);
}

TensorRef gather(const Arg& x, const Arg& indices, int64_t axis) { return add_gather(x, indices, {axis, false}); }
TensorRef index_select(const Arg& x, const Arg& indices, int64_t axis) { return add_gather(x, indices, {axis, true}); }

}  // namespace lazuli
