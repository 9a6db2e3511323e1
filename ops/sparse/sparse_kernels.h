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

/// A sampled dense-dense matmul: values[row, slot] = Σ dense[row, :] * table[indices[row, slot], :], or 0 where the
/// index is absent.
TensorRef sddmm(const TensorRef& indices, const TensorRef& table, const TensorRef& dense);

}  // namespace lazuli
