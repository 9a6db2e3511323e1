// A lookup is an SpMM with one index in each row. Its gradient is then the transposed SpMM, which adds up long sums
// more accurately than a scatter does.
#include "lazuli/ops/sparse/embedding.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/shape/broadcast.h"
#include "lazuli/ops/sparse/sparse_kernels.h"

namespace lazuli {
namespace {

/// Records the SpMM that reads `rows` from `table`, or with kSpmmTransposed the one that sums `rows` into `table`. The
/// kernel's domain is [indices, 1 slot, width].
void record_lookup(Recorder& recorder, KernelKind kind, const Operand& indices, const Operand& table,
                   const Operand& rows) {
  const int64_t width = table.shape()[1];
  View from = strided_view(table, {0, 0, 1});
  View to = strided_view(rows, {width, 0, 1});
  if (kind == KernelKind::kSpmmTransposed) std::swap(from, to);

  const Shape domain = {indices.shape().elements(), 1, width};
  Kernel kernel = make_kernel(kind, domain, {strided_view(indices, {1, 1, 0}), from}, {to});
  kernel.batched = indices.shape().batched();
  Recording::of(recorder).indexed(std::move(kernel), indices, /*limit=*/table.shape()[0], /*step=*/width);
}

/// SpMM takes only floats, so the rows of any other table are gathered.
void record_gather(Recorder& recorder, const Operand& indices, const Operand& table, const Operand& rows) {
  const Shape& domain = rows.shape();
  Operand column = indices;
  column.type.shape = with_size(domain, domain.rank() - 1, 1);
  Sizes along_row(domain.rank(), 0);
  along_row.back() = 1;

  Kernel kernel = make_kernel(KernelKind::kGather, domain,
                              {broadcast_view(column, domain), strided_view(table, along_row)}, {dense_view(rows)});
  Recording::of(recorder).indexed(std::move(kernel), indices, /*limit=*/table.shape()[0], /*step=*/table.shape()[1]);
}

}  // namespace

absl::StatusOr<TensorType> EmbeddingBackward::result_type(Operands inputs) const {
  return TensorType{inputs[1].type.dtype, {rows_, last_size(inputs[1].shape())}};
}

void EmbeddingBackward::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  record_lookup(recorder, KernelKind::kSpmmTransposed, inputs[0], output, inputs[1]);
}

absl::StatusOr<TensorType> Embedding::result_type(Operands inputs) const {
  const auto& [dtype, table] = inputs[1].type;
  LZ_RETURN_IF_ERROR(expect(inputs, {DType::kI32, dtype}));
  if (table.rank() != 2) return invalid("the table must be [n, m], not %s", table.to_string());
  return TensorType{dtype, with_axis(inputs[0].shape(), inputs[0].shape().rank(), table[1])};
}

void Embedding::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  if (!is_float(output.type.dtype)) return record_gather(recorder, inputs[0], inputs[1], output);
  record_lookup(recorder, KernelKind::kSpmm, inputs[0], inputs[1], output);
}

TensorRef count_entries(const TensorRef& indices, int64_t table_rows, DType dtype) {
  const Shape column = with_axis(indices.shape(), indices.shape().rank(), 1);
  const TensorRef ones = broadcast_to(indices.graph().constant(1, dtype), column);
  return add_indexed(0, {.primitive = std::make_shared<EmbeddingBackward>(table_rows)}, {indices, ones});
}

TensorRef embedding(const Arg& indices, const Arg& table) {
  const auto gradient = [](const Backward& backward) {
    return add_builtin(std::make_shared<EmbeddingBackward>(backward.input().shape()[0]),
                       {backward.inputs[0], backward.gradient},
                       [](const Backward& second) { return embedding(second.inputs[0], second.gradient); });
  };
  Operation operation = {"embedding", {}, std::make_shared<Embedding>(), gradient};
  operation.crosses_samples = table.tensor().shape().batched();
  return add_indexed(0, std::move(operation), {indices, table});
}

}  // namespace lazuli
