#include "lazuli/ops/sparse/sparse_kernels.h"

#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {

void record_sparse(Recorder& recorder, KernelKind kind, const SparseOperands& operands) {
  const int64_t width = last_size(operands.dense.shape());
  const int64_t rows = operands.dense.shape().elements() / width;
  const int64_t slots = operands.indices.shape().elements() / rows;

  // The views are over the domain [rows, slots, width]. The table's view stays on its first row, and the kernel moves
  // on from there by index * width.
  const View indices = strided_view(operands.indices, {slots, 1, 0});
  const View table = strided_view(operands.table, {0, 0, 1});
  const View dense = strided_view(operands.dense, {width, 0, 1});

  // SpMM writes `dense`, and its transpose writes `table`. SDDMM is SpMM with the roles of `dense` and `values`
  // swapped.
  const bool transposed = kind == KernelKind::kSpmmTransposed;
  Kernel kernel =
      make_kernel(kind, {rows, slots, width}, {indices, transposed ? dense : table}, {transposed ? table : dense});
  kernel.batched = operands.indices.shape().batched();
  if (operands.values) kernel.inputs.push_back(strided_view(*operands.values, {slots, 1, 0}));
  if (kind == KernelKind::kSddmm) std::swap(kernel.inputs[2], kernel.outputs[0]);

  const int64_t table_rows = operands.table.shape().elements() / width;
  Recording::of(recorder).indexed(std::move(kernel), operands.indices, /*limit=*/table_rows, /*step=*/width);
}

}  // namespace lazuli
