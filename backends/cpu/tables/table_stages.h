// The stages of the sparse kernels that take the whole batch at once, because their tables are large, and of the
// kernels that compute such a table or read its gradient on demand.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "lazuli/backends/cpu/schedule/stage.h"

namespace lazuli::cpu {

class TableGradient;

/// Is shown the kernels of a plan's plain phases in their order. Several of them may become one stage.
class TableStages {
 public:
  /// The arguments have to outlive the stages.
  TableStages(const Plan& plan, const Primitives& simd) : plan_(plan), simd_(simd), usage_(count_usage(plan)) {}

  bool takes(const Kernel& kernel) const;
  /// For a kernel of `phase` that it takes. It is null if the stage of a later kernel does this one's work.
  std::unique_ptr<Stage> make_stage(const Kernel& kernel, const Phase& phase);

 private:
  std::unique_ptr<Stage> add_spmm(const Kernel& kernel, const Phase& phase);
  std::unique_ptr<Stage> add_transposed_spmm(const Kernel& kernel, const Phase& phase);
  bool can_join(const Kernel& next) const;

  const Plan& plan_;
  const Primitives& simd_;
  std::vector<Usage> usage_;
  /// For each tensor, the kernels that write it and have no stage yet.
  std::unordered_map<int, std::vector<const Kernel*>> writers_;
  /// The writers of gradients that wait to share a stage with the next kernel.
  std::vector<const Kernel*> joined_;
  /// For each gradient that is computed on demand, what its readers compute it from. Its stage owns that.
  std::unordered_map<int, const TableGradient*> gradients_;
};

}  // namespace lazuli::cpu
