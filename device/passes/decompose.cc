// Row kernels are missing here: the Recorder unfolds them, as it must for other axes than the last.
#include <utility>

#include "lazuli/device/passes/passes.h"
#include "lazuli/device/passes/rewriter.h"

namespace lazuli {
namespace {

Scalar product_of(std::span<const Scalar> factors) {
  return factors.size() == 1 ? factors[0] : factors[0] * factors[1];
}

/// A sparse or sampled product: the table's rows side by side, then a sum.
void rewrite_as_gather(Rewriter& rewriter) {
  const Kernel& original = rewriter.original();
  std::vector<View> inputs = original.inputs;
  inputs[1] = rewriter.temporary(inputs[1].dtype, {0, 1, 2});
  rewriter.append(rewriter.like_original(KernelKind::kGather, {original.inputs[0], original.inputs[1]}, inputs[1]));
  rewriter.append(rewriter.with_formula(KernelKind::kReduce, inputs, original.outputs[0], [](auto loads) {
    return where(loads[0] < 0, 0, product_of(loads.subspan(1)));  // A NaN beside an absent index does not count.
  }));
}

void rewrite_as_scatter(Rewriter& rewriter) {
  const Kernel& original = rewriter.original();
  View table = original.outputs[0];
  if (!std::exchange(table.accumulate, true)) {
    const View whole = {table.tensor, table.dtype, table.offset, {1}};
    Kernel clear = rewriter.with_formula(KernelKind::kMap, {}, whole, [](auto) { return Scalar(0); });
    clear.batched = false;
    clear.extents = {original.index_limit * original.index_step};
    rewriter.append(std::move(clear));
  }
  View terms = original.inputs[1];
  if (original.inputs.size() > 2) {
    terms = rewriter.temporary(terms.dtype, {0, 1, 2});
    rewriter.append(
        rewriter.with_formula(KernelKind::kMap, {original.inputs[1], original.inputs[2]}, terms, product_of));
  }
  rewriter.append(rewriter.like_original(KernelKind::kScatter, {original.inputs[0], terms}, table));
}

}  // namespace

void decompose(Plan& plan, const Limits& limits) {
  for (Phase& phase : plan.phases) {
    for (Kernel& kernel : std::exchange(phase.kernels, {})) {
      Rewriter rewriter(plan, kernel, phase.kernels);
      const bool is_missing = !limits.has(kernel.kind);
      if (kernel.kind == KernelKind::kMatmul && is_missing) {
        rewriter.append(rewriter.with_formula(KernelKind::kReduce, kernel.inputs, kernel.outputs[0], product_of));
      } else if (kernel.kind == KernelKind::kMatmul && !limits.has_strided_matmul()) {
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
