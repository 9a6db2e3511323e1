// With an unbatched x, a selection is an SpMM with one index in each row. Its gradient is a sum over the whole batch,
// which the transposed SpMM adds up more accurately than a scatter does.
#include "lazuli/ops/indexing/select.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/sparse/sparse_kernels.h"

namespace lazuli {
namespace {

absl::Status check_buckets(int64_t buckets) {
  return buckets >= 1 && buckets <= INT32_MAX ? absl::OkStatus()
                                              : invalid("buckets must be 1 to 2^31 - 1, not %d", buckets);
}

/// Gathers `from` [batch, buckets * m] into `to` [batch, m], or scatters the other way.
void record_runs(Recorder& recorder, KernelKind kind, const Operand& from, const Operand& index, const Operand& to,
                 int64_t buckets) {
  const Shape& domain = kind == KernelKind::kGather ? to.shape() : from.shape();
  const int64_t run_length = domain[1];

  // All m elements of a sample's run read the same index.
  const View index_view = strided_view(index, {1, 0});
  Kernel kernel = make_kernel(kind, domain, {index_view, dense_view(from)}, {dense_view(to)});
  Recording::of(recorder).indexed(std::move(kernel), index, /*limit=*/buckets, /*step=*/run_length);
}

}  // namespace

Select::Select(int64_t buckets) : DeviceOperation("Select", Attributes{{"buckets", buckets}}), buckets_(buckets) {}

absl::StatusOr<TensorType> Select::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(check_buckets(buckets_));
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat, DType::kI32}));
  const Shape& x = inputs[0].shape();
  if (x.rank() != (x.batched() ? 2 : 1) || is_less(0, x.dim(-1) % buckets_)) {
    return invalid("x must be [batch, %d * m] or [%d * m], not %s", buckets_, buckets_, x.to_string());
  }
  LZ_RETURN_IF_ERROR(expect_shape("the index", inputs[1], {kBatch}));
  return TensorType{inputs[0].type.dtype, {kBatch, x.dim(-1) / buckets_}};
}

void Select::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  if (inputs[0].shape().batched()) {
    record_runs(recorder, KernelKind::kGather, inputs[0], inputs[1], output, buckets_);
  } else {
    record_sparse(recorder, KernelKind::kSpmm, {inputs[1], inputs[0], output});
  }
}

SelectBackprop::SelectBackprop(int64_t buckets, bool batched)
    : DeviceOperation("SelectBackprop", Attributes{{"buckets", buckets}, {"unbatched", !batched}}),
      buckets_(buckets),
      batched_(batched) {}

absl::StatusOr<TensorType> SelectBackprop::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(check_buckets(buckets_));
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat, DType::kI32}));
  const int64_t run = last_size(inputs[0].shape());
  LZ_RETURN_IF_ERROR(expect_shape("the gradient", inputs[0], {kBatch, run}));
  LZ_RETURN_IF_ERROR(expect_shape("the index", inputs[1], {kBatch}));
  LZ_RETURN_IF_ERROR(check_shape({buckets_, run}));
  return TensorType{inputs[0].type.dtype, batched_ ? Shape{kBatch, buckets_ * run} : Shape{buckets_ * run}};
}

void SelectBackprop::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  if (batched_) {
    record_runs(recorder, KernelKind::kScatter, inputs[0], inputs[1], recorder.cleared(output), buckets_);
  } else {
    record_sparse(recorder, KernelKind::kSpmmTransposed, {inputs[1], output, inputs[0]});
  }
}

TensorRef select(const Arg& x, const Arg& index, int64_t buckets) {
  const auto gradient = [buckets](const Backward& backward) {
    return add_builtin(std::make_shared<SelectBackprop>(buckets, backward.input().shape().batched()),
                       {backward.gradient, backward.inputs[1]}, [buckets](const Backward& second) {
                         return select(second.gradient, second.inputs[1], buckets);
                       });
  };
  return add_indexed(1, {"select", {{"buckets", buckets}}, std::make_shared<Select>(buckets), gradient}, {x, index});
}

}  // namespace lazuli
