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

/// The memory of runners that take turns, as a program's do for the sizes of its free dimensions. The results of one
/// last until another computes.
struct Workspace {
  std::shared_ptr<void> arena;
  int64_t arena_bytes = -1;
  /// How often the arena has been given up for a larger one.
  int64_t replacements = 0;
  std::shared_ptr<SharedResources> of_backend;
};

/// An OperationList compiled for a device, with its own queue. Its arena only grows, so once the largest
/// batch has run, running allocates nothing.
class Runner {
 public:
  static absl::StatusOr<std::unique_ptr<Runner>> create(
      const Device& device, OperationList operations, bool optimize,
      std::shared_ptr<Workspace> workspace = std::make_shared<Workspace>());

  const OperationList& operations() const { return operations_; }
  const Plan& plan() const { return plan_; }
  Queue& queue() { return *queue_; }
  const Executable& executable() const { return *executable_; }

  /// Says where an external tensor is and, if it is batched, how many samples it has.
  void bind(int tensor, Address address, int64_t batch = 0);

  /// Has the back end pack the steady weights, which have to be bound.
  absl::Status prepare(uint64_t weights_version);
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
  std::shared_ptr<Workspace> workspace_;
  OperationList operations_;
  Plan plan_;
  std::unique_ptr<Executable> executable_;
  std::unique_ptr<Queue> queue_;
  std::optional<PlanProfiler> profiler_;

  std::vector<Address> addresses_;
  std::vector<int64_t> bound_batches_;
  /// The batch size for which the operands have been checked and the arena has been laid out, or -1.
  int64_t ready_batch_ = -1;
  /// Workspace::replacements at that time.
  int64_t ready_replacements_ = -1;
  uint64_t weights_version_ = 0;
};

}  // namespace lazuli
