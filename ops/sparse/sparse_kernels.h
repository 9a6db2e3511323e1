// Recording the three sparse kernels (SpMM, its transpose and SDDMM), which sparse_matmul and select share.
#pragma once

#include <optional>

#include "lazuli/device/kernel/kernel.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// The tensors of dense[rows, width] = Σ over slots of values[rows, slots] * table[indices[rows, slots], width].
/// Each counts as that matrix, whatever its own shape.
struct SparseOperands {
  Operand indices;
  Operand table;
  Operand dense;
  std::optional<Operand> values;
};

/// Records the kernel of `kind`, which writes `dense`, `table` or `values` from the others.
void record_sparse(Recorder& recorder, KernelKind kind, const SparseOperands& operands);

/// The sparse_matmul of each of `indices` [batch, k] with one table, as a single tensor of [batch, products, width].
/// `values` is empty, or has a tensor for each product.
TensorRef stacked_sparse_matmul(const std::vector<TensorRef>& indices, const TensorRef& table,
                                const std::vector<TensorRef>& values);

/// [table_rows, 1]: how many of `indices` name each row. They are those of an SpMM or of an embedding.
TensorRef count_entries(const TensorRef& indices, int64_t table_rows, DType dtype);

/// A sampled dense-dense matmul: values[row, slot] = Σ dense[row, :] * table[indices[row, slot], :], or 0 where the
/// index is absent.
TensorRef sddmm(const TensorRef& indices, const TensorRef& table, const TensorRef& dense);

}  // namespace lazuli
