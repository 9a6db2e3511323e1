#include "lazuli/device/passes/decomposition/decompose_kernels.h"

#include <utility>

#include "lazuli/device/passes/decomposition/gemm_form.h"
#include "lazuli/device/passes/decomposition/rewriter.h"

namespace lazuli {
namespace {

/// The axes of a sparse kernel: rows, slots and width.
Rewriter::Axes all_sparse_axes() { return {0, 1, 2}; }

/// Of one factor or two.
Scalar product_of(std::span<const Scalar> factors) {
  return factors.size() == 1 ? factors[0] : factors[0] * factors[1];
}

/// SpMM or SDDMM: a gather puts the table's rows side by side, and a reduce kernel multiplies and sums them.
void rewrite_as_gather(Rewriter& rewriter) {
  const Kernel& original = rewriter.original();
  const View& indices = original.inputs[0];
  const View& table = original.inputs[1];
  const View gathered = rewriter.temporary(table.dtype, all_sparse_axes());
  rewriter.append(rewriter.like_original(KernelKind::kGather, {indices, table}, gathered));

  // The gather gives 0 for an absent index, but the other factor might be NaN there.
  const auto term = [](std::span<const Scalar> loads) { return where(loads[0] < 0, 0, product_of(loads.subspan(1))); };
  std::vector<View> inputs = original.inputs;
  inputs[1] = gathered;
  rewriter.append(rewriter.with_formula(KernelKind::kReduce, inputs, original.outputs[0], term));
}

/// A transposed SpMM: a scatter adds the dense rows, times their values if there are any, to a table of zeros.
void rewrite_as_scatter(Rewriter& rewriter) {
  const Kernel& original = rewriter.original();
  View table = original.outputs[0];
  if (!table.accumulate) {
    const View whole_table = {table.tensor, table.dtype, table.offset, {1}};
    Kernel clear = rewriter.with_formula(KernelKind::kMap, {}, whole_table, [](auto) { return Scalar(0); });
    clear.batched = false;
    clear.extents = {original.index_limit * original.index_step};
    rewriter.append(std::move(clear));
    table.accumulate = true;
  }

  const View& dense = original.inputs[1];
  View terms = dense;
  if (original.inputs.size() > 2) {
    const View& values = original.inputs[2];
    terms = rewriter.temporary(dense.dtype, all_sparse_axes());
    rewriter.append(rewriter.with_formula(KernelKind::kMap, {dense, values}, terms, product_of));
  }
  rewriter.append(rewriter.like_original(KernelKind::kScatter, {original.inputs[0], terms}, table));
}

}  // namespace

void decompose_kernels(Plan& plan, const Limits& limits) {
  for (Phase& phase : plan.phases) {
    for (Kernel& kernel : std::exchange(phase.kernels, {})) {
      Rewriter rewriter(plan, kernel, phase.kernels);
      const bool is_missing = !limits.has(kernel.kind);
      if (kernel.kind == KernelKind::kMatmul && is_missing) {
        rewriter.append(rewriter.with_formula(KernelKind::kReduce, kernel.inputs, kernel.outputs[0], product_of));
      } else if (kernel.kind == KernelKind::kMatmul && !(limits.has_strided_matmul() && limits.takes(kernel))) {
        rewrite_as_gemm(rewriter);
      } else if (kernel.kind == KernelKind::kSpmmTransposed && is_missing) {
        rewrite_as_scatter(rewriter);
      } else if (kernel.is_sparse() && is_missing) {
        rewrite_as_gather(rewriter);
      } else {
        phase.kernels.push_back(std::move(kernel));
      }
    }
  }
}

}  // namespace lazuli
