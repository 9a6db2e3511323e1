#include "lazuli/backends/cpu/tables/table_stages.h"

#include <algorithm>

#include "lazuli/backends/cpu/tables/gradient_readers.h"
#include "lazuli/backends/cpu/tables/whole_batch_spmm.h"

namespace lazuli::cpu {

bool TableStages::takes(const Kernel& kernel) const {
  if (lane_type_of(kernel) != LaneType::kFloat || kernel.has_narrow_view()) return false;
  bool has_view_on_demand = false;
  kernel.for_each_tensor_view([&](const View& view) { has_view_on_demand |= plan_.is_on_demand(view); });
  return has_view_on_demand || kernel.kind == KernelKind::kSpmmTransposed ||
         (kernel.kind == KernelKind::kSpmm && kernel.batched);
}

std::unique_ptr<Stage> TableStages::make_stage(const Kernel& kernel, const Phase& phase) {
  if (kernel.kind == KernelKind::kSpmm) return add_spmm(kernel, phase);
  if (kernel.kind == KernelKind::kSpmmTransposed) return add_transposed_spmm(kernel, phase);

  const auto gradient = std::ranges::find_if(kernel.inputs, [&](const View& in) { return plan_.is_on_demand(in); });
  if (gradient != kernel.inputs.end())
    return make_gradient_reader(kernel, *gradients_.at(gradient->tensor), gradient->tensor, simd_);

  // It is a map that computes a table, which the SpMMs that read the table will run.
  writers_[kernel.outputs[0].tensor].push_back(&kernel);
  return nullptr;
}

/// SpMMs that follow each other and add up in one tensor are one stage.
std::unique_ptr<Stage> TableStages::add_spmm(const Kernel& kernel, const Phase& phase) {
  const int output = kernel.outputs[0].tensor;
  writers_[output].push_back(&kernel);
  if (&kernel != &phase.kernels.back()) {
    const Kernel& next = *std::next(&kernel);
    if (next.kind == KernelKind::kSpmm && next.outputs[0].tensor == output && next.extents[0] == kernel.extents[0] &&
        next.extents[2] == kernel.extents[2]) {
      return nullptr;
    }
  }

  std::vector<SpmmTerm> terms;
  for (const Kernel* spmm : std::exchange(writers_[output], {})) {
    const View& table = spmm->inputs[1];
    terms.push_back({spmm, plan_.is_on_demand(table) ? writers_.at(table.tensor)[0] : nullptr});
  }
  return make_whole_batch_spmm(terms, simd_);
}

/// All that write a gradient which is computed on demand are one stage. So are those that follow each other and sum one
/// dense matrix into different tables.
std::unique_ptr<Stage> TableStages::add_transposed_spmm(const Kernel& kernel, const Phase& phase) {
  const View& output = kernel.outputs[0];
  if (!plan_.is_on_demand(output)) return make_stored_gradient(kernel, simd_);

  std::vector<const Kernel*>& writers = writers_[output.tensor];
  writers.push_back(&kernel);
  if (std::ssize(writers) < usage_[output.tensor].writers) return nullptr;
  joined_.insert(joined_.end(), writers.begin(), writers.end());
  if (&kernel != &phase.kernels.back() && can_join(*std::next(&kernel))) return nullptr;

  auto gradient = std::make_unique<TableGradient>(joined_, simd_);
  for (const Kernel* writer : std::exchange(joined_, {})) gradients_[writer->outputs[0].tensor] = gradient.get();
  return gradient;
}

bool TableStages::can_join(const Kernel& next) const {
  if (next.kind != KernelKind::kSpmmTransposed || !plan_.is_on_demand(next.outputs[0])) return false;
  int64_t rows = next.index_limit;
  for (const Kernel* kernel : joined_) rows += kernel->index_limit;
  return usage_[next.outputs[0].tensor].writers == 1 && share_dense_rows(*joined_.back(), next) && rows <= INT32_MAX;
}

}  // namespace lazuli::cpu
