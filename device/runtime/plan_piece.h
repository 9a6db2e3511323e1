// A plan is cut at each host kernel. The back end compiles and launches the pieces one by one. Most plans are one
// piece.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lazuli/device/runtime/backend.h"
#include "lazuli/device/runtime/device.h"
#include "lazuli/device/runtime/plan_profiler.h"

namespace lazuli {

class PlanPiece {
 public:
  /// One more than `plan` has host kernels. All arguments have to outlive the pieces.
  static absl::StatusOr<std::vector<std::unique_ptr<PlanPiece>>> compile_all(const Device& device, const Plan& plan,
                                                                             const OperationList& operations,
                                                                             std::shared_ptr<SharedResources>& shared);

  /// The kernel that follows it, or null for the last piece, which has the commit.
  const Kernel* host_kernel() const { return host_kernel_; }

  Queue& queue() const { return *queue_; }
  BackendMemory memory(int64_t batch) const { return executable_ ? executable_->memory(batch) : BackendMemory(); }
  Description describe(const Plan& whole, int64_t batch) const;
  /// Executable::can_read_unaligned, for a tensor of the whole plan.
  bool can_read_unaligned(int tensor) const;

  /// These take the tensors of the whole plan.
  absl::Status prepare(Launch launch);
  absl::Status launch(Launch launch);

 private:
  /// Gives the tensors that the kernels use numbers of their own.
  void renumber(const Plan& whole);
  void narrow(Launch& launch);

  /// These four are empty if the piece is the whole plan.
  std::optional<Plan> own_plan_;
  std::vector<int> tensors_;
  std::vector<Address> addresses_;
  std::vector<uint8_t> is_mapped_;

  const Kernel* host_kernel_ = nullptr;
  /// Null if there is nothing to launch.
  std::unique_ptr<Executable> executable_;
  std::unique_ptr<Queue> queue_;
  std::optional<PlanProfiler> profiler_;
};

}  // namespace lazuli
