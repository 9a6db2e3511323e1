#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <optional>
#include <vector>

#include "lazuli/device/kernel/plan.h"
#include "lazuli/device/operation_list.h"
#include "lazuli/device/runtime/backend.h"
#include "lazuli/device/runtime/buffer.h"
#include "lazuli/device/runtime/device.h"
#include "lazuli/device/runtime/host_step.h"
#include "lazuli/device/runtime/plan_piece.h"

namespace lazuli {

/// The memory of runners that take turns, as a program's do for the sizes of its free dimensions. The results of one
/// last until another computes.
struct Workspace {
  std::shared_ptr<void> arena;
  int64_t arena_bytes = -1;
  /// How often the arena has been given up for a larger one.
  int64_t replacements = 0;
  std::shared_ptr<SharedResources> of_backend;
  /// For the body of a loop: the steps so far of the outermost loop, and of all within it.
  std::shared_ptr<int64_t> loop_steps;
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
  Queue& queue() { return pieces_.back()->queue(); }

  /// What the back end holds beside the tensors, with all that the bodies of loops need.
  BackendMemory backend_memory(int64_t batch) const;

  /// Of one run, in which the body of each loop counts once.
  Description describe_run(int64_t batch) const;

  /// These list the bodies of loops too.
  std::string list_operations() const;
  std::string list_kernels() const;

  /// Says where an external tensor is and, if it is batched, how many samples it has.
  void bind(int tensor, Address address, int64_t batch = 0);

  /// The same for weights. If they lie in a mapped file, it follows them when they are copied out of it.
  absl::Status bind_weights(int tensor, const Buffer& weights);
  /// Gives up the pages of those that lie in a file, until they are read again.
  void release_mapped_weights() const;
  /// See Launch::is_mapped.
  void set_mapped(int tensor, bool is_mapped) { is_mapped_[tensor] = is_mapped ? 1 : 0; }

  /// Has the back end pack the steady weights, which have to be bound.
  absl::Status prepare(uint64_t weights_version);
  /// Enqueues every phase but the commit. If the batch size has changed, each operation first checks its operands.
  /// It waits for the device before each host kernel, and so may report a failed check too.
  /// With `also_commit`, which needs can_join_commit(), the same launch has the commit.
  absl::Status compute(int64_t batch, uint64_t weights_version = 0, bool also_commit = false);
  bool can_join_commit() const;
  /// Enqueues the commit of the last compute().
  absl::Status commit();
  /// Finishes the enqueued work, and reports a failed check.
  absl::Status wait();

  /// Where the last compute() leaves a result.
  Address address_of(int tensor) const { return addresses_[tensor]; }

 private:
  explicit Runner(Device device) : device_(std::move(device)) {}

  absl::Status check_operations(int64_t batch) const;
  void follow_mapped_weights();
  absl::Status place_tensors(int64_t batch);
  Launch launch_of(int64_t batch, bool commit) const;
  absl::Status wait_for(PlanPiece& piece) const;
  std::string with_bodies(std::string text, std::string (Runner::*list)() const) const;

  Device device_;
  std::shared_ptr<Workspace> workspace_;
  OperationList operations_;
  Plan plan_;
  std::vector<std::unique_ptr<PlanPiece>> pieces_;
  /// One after each piece but the last.
  std::vector<std::unique_ptr<HostStep>> host_steps_;

  std::vector<Address> addresses_;
  std::vector<uint8_t> is_mapped_;
  /// The tensors that lay in a file when they were bound.
  std::vector<std::pair<int, Buffer>> mapped_weights_;
  std::vector<int64_t> bound_batches_;
  /// The batch size for which the operands have been checked and the arena has been laid out, or -1.
  int64_t ready_batch_ = -1;
  /// Workspace::replacements at that time.
  int64_t ready_replacements_ = -1;
  uint64_t weights_version_ = 0;
};

}  // namespace lazuli
