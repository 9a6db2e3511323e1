#pragma once

#include <vector>

#include "lazuli/device/runtime/backend.h"
#include "lazuli/device/runtime/profile.h"

namespace lazuli {

/// For a back end that cannot describe its own work. A tensor that stays within a tile does not count as moved.
Description describe_kernels(const Plan& plan, int64_t batch);

/// Times the launches of one plan, and enters them in a Profile. Both outlive it.
class PlanProfiler {
 public:
  PlanProfiler(Profile& profile, const Plan& plan, const OperationList& operations);

  absl::Status launch(Queue& queue, Executable& executable, Launch launch);

 private:
  Profile& profile_;
  const Plan& plan_;
  int first_entry_;
  std::vector<double> seconds_;
};

}  // namespace lazuli
