#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <vector>

#include "lazuli/device/kernel/plan.h"
#include "lazuli/device/operation_list.h"
#include "lazuli/device/runtime/backend.h"
#include "lazuli/device/runtime/device.h"
#include "lazuli/device/runtime/plan_profiler.h"

namespace lazuli {

/// An OperationList compiled for a device, with its own queue and arena. The arena only grows, so once the largest
/// batch has run, running allocates nothing.
class Runner {
 public:
  static absl::StatusOr<std::unique_ptr<Runner>> create(const Device& device, OperationList operations, bool optimize);

  const OperationList& operations() const { return operations_; }
  const Plan& plan() const { return plan_; }
  Queue& queue() { return *queue_; }
  const Executable& executable() const { return *executable_; }

  /// Says where an external tensor is and, if it is batched, how many samples it has.
  void bind(int tensor, Address address, int64_t batch = 0);

  /// Enqueues every phase but the commit. If the batch size has changed, each operation first checks its operands.
  absl::Status compute(int64_t batch, uint64_t weights_version = 0);
  /// Enqueues the commit of the last compute().
  absl::Status commit();
  /// Finishes the enqueued work, and reports a failed check.
  absl::Status wait();

  /// Where the last compute() leaves a result.
  Address address_of(int tensor) const { return addresses_[tensor]; }

 private:
  explicit Runner(Device device) : device_(std::move(device)) {}

  absl::Status check_operations(int64_t batch) const;
  absl::Status place_tensors(int64_t batch);
  absl::Status launch(bool commit);

  Device device_;
  OperationList operations_;
  Plan plan_;
  std::unique_ptr<Executable> executable_;
  std::shared_ptr<void> arena_;
  int64_t arena_bytes_ = -1;
  std::unique_ptr<Queue> queue_;
  std::optional<PlanProfiler> profiler_;

  std::vector<Address> addresses_;
  std::vector<int64_t> bound_batches_;
  /// The batch size for which the operands have been checked and the arena has been laid out, or -1.
  int64_t ready_batch_ = -1;
  uint64_t weights_version_ = 0;
};

}  // namespace lazuli
