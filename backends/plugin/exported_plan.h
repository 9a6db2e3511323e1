#pragma once

#include <deque>
#include <vector>

#include "lazuli/device/kernel/plan.h"

namespace lazuli::plugin {

/// The kernels of a plan as plugin.h spells them. The plan outlives it.
class ExportedPlan {
 public:
  explicit ExportedPlan(const Plan& plan);
  ExportedPlan(const ExportedPlan&) = delete;
  ExportedPlan& operator=(const ExportedPlan&) = delete;

  const std::vector<const lz_kernel*>& kernels() const { return pointers_; }

 private:
  struct Exported {
    std::vector<lz_view> inputs;
    std::vector<lz_view> outputs;
    std::vector<lz_instruction> instructions;
    lz_kernel kernel;
  };

  void add(const Kernel& kernel, bool commits);

  std::deque<Exported> exported_;
  std::vector<const lz_kernel*> pointers_;
};

}  // namespace lazuli::plugin
