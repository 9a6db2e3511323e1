// Kernels as plugin.h spells them.
#pragma once

#include <deque>
#include <vector>

#include "lazuli/device/kernel/plan.h"

namespace lazuli::plugin {

/// An lz_kernel with the arrays that it points to. It also points into the Kernel, which has to outlive it.
class ExportedKernel {
 public:
  explicit ExportedKernel(const Kernel& kernel);
  ExportedKernel(const ExportedKernel&) = delete;
  ExportedKernel& operator=(const ExportedKernel&) = delete;

  /// What depends on its plan is left for the caller to fill in.
  lz_kernel* get() { return &kernel_; }

 private:
  std::vector<lz_view> inputs_;
  std::vector<lz_view> outputs_;
  std::vector<lz_instruction> instructions_;
  lz_kernel kernel_;
};

/// The kernels of all phases of a plan, which has to outlive it.
class ExportedPlan {
 public:
  explicit ExportedPlan(const Plan& plan);

  const std::vector<const lz_kernel*>& kernels() const { return pointers_; }

 private:
  std::vector<lz_tensor> tensors_;
  std::deque<ExportedKernel> kernels_;
  std::vector<const lz_kernel*> pointers_;
};

}  // namespace lazuli::plugin
