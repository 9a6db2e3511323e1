// A back end as the rest of the library calls it. One in a shared library implements plugin.h instead.
#pragma once

#include <absl/status/statusor.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// A place in device memory: what Backend::allocate returned, and an offset in bytes.
using Address = lz_address;

/// A bad value that a check kernel has found. If there are several, a queue keeps the one of the lowest-numbered check,
/// and of those the one that comes first in its tensor.
struct Fault {
  int check = 0;
  int64_t row = 0;
  double value = 0;
};

/// What a back end allocates itself to run a plan, beside the tensors.
struct BackendMemory {
  double packed_weights = 0;
  double scratch = 0;
};

/// As lz_description.
struct Description {
  int64_t launches = 0;
  double bytes_moved = 0;
  double scratch_bytes = 0;
  std::string source;

  Description& operator+=(const Description& other) {
    launches += other.launches;
    bytes_moved += other.bytes_moved;
    scratch_bytes = std::max(scratch_bytes, other.scratch_bytes);
    source += other.source;
    return *this;
  }
};

struct Launch;

/// A plan as a back end has compiled it. One queue runs it at a time.
class Executable {
 public:
  virtual ~Executable() = default;

  /// The bytes that the back end holds once it has run at this batch size.
  virtual BackendMemory memory(int64_t /*batch*/) const { return {}; }
  /// Nothing if each kernel is one launch, which moves what its views show.
  virtual std::optional<Description> describe(int64_t /*batch*/) const { return std::nullopt; }
  /// Packs the steady weights now, so that the first launch does not have to. Only those need addresses.
  virtual absl::Status prepare(const Launch& /*launch*/) { return absl::OkStatus(); }

  /// Whether the address of this steady tensor need not be a multiple of the size of its elements.
  virtual bool can_read_unaligned(int /*tensor*/) const { return false; }
};

/// What a back end keeps once for all plans of a program, such as scratch memory and packed weights. Only one of those
/// plans is at work at a time.
class SharedResources {
 public:
  virtual ~SharedResources() = default;
};

struct Launch {
  int64_t batch = 0;
  /// The address of each tensor of the plan. Tensors that exist only in a thread's tile have none.
  std::span<const Address> tensors;
  /// For each tensor, whether it lies in a read-only mapping of a file. A back end that has made a copy of it may give
  /// up its pages, which come back when they are next read.
  std::span<const uint8_t> is_mapped;
  /// Whether to run the commit phase alone, or all the others.
  bool commit = false;
  /// Whether to run the commit phase after the others. Only a back end that declares Limits::joins_commit is asked to.
  bool also_commits = false;
  /// While this stays the same, the tensors that are marked is_steady do not change, so a back end may keep copies that
  /// it has packed from them.
  uint64_t weights_version = 0;
  /// This is empty unless the device is profiling. Then the launch waits for its work, and adds each kernel's time to
  /// that kernel's element here. Kernels are numbered through all phases.
  std::span<double> seconds;
};

/// An ordered stream of work. A launch may return before its work is done, but an upload or a download has finished
/// with the host's memory when it returns.
///
/// One thread uses a queue at a time, for one Executable. If work on different queues of a device is enqueued in a
/// known order, for instance under a lock, it takes effect in that order.
class Queue {
 public:
  virtual ~Queue() = default;

  virtual absl::Status upload(Address to, std::span<const std::byte> from) = 0;
  virtual absl::Status download(std::span<std::byte> to, Address from) = 0;
  virtual absl::Status launch(Executable& executable, const Launch& launch) = 0;
  /// Finishes all launches. A fault stays on the queue, and blocks every commit, until this call returns it.
  virtual absl::StatusOr<std::optional<Fault>> wait() = 0;
  /// Waits at least until the last launch has written all tensors with a milestone up to this one. It does nothing
  /// unless the back end has BackendInfo::has_milestones.
  virtual absl::Status wait_for_milestone(int /*milestone*/) { return absl::OkStatus(); }
};

struct BackendInfo {
  std::string name;
  std::string description;
  Limits limits;
  /// Whether a host pointer can stand as Address::memory, so that inputs need no copy. If so, a launch returns only
  /// when it is done.
  bool reads_host_memory = false;
  /// Whether its memory comes from allocate_host_memory.
  bool allocates_on_host = false;
  bool has_milestones = false;
};

/// One device. Any thread may call it.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual const BackendInfo& info() const = 0;
  /// Uninitialised memory, aligned to 64 bytes.
  virtual absl::StatusOr<void*> allocate(int64_t bytes) = 0;
  virtual void release(void* memory) = 0;
  virtual absl::StatusOr<std::unique_ptr<Queue>> make_queue() = 0;
  /// `plan` and this back end outlive the result.
  virtual absl::StatusOr<std::unique_ptr<Executable>> compile(const Plan& plan) = 0;
  /// The same for one of several plans that have `shared` in common. The back end sets that if it is null.
  virtual absl::StatusOr<std::unique_ptr<Executable>> compile_sharing(const Plan& plan,
                                                                      std::shared_ptr<SharedResources>& /*shared*/) {
    return compile(plan);
  }
};

/// Device memory that keeps its back end alive, and is released with its last owner.
absl::StatusOr<std::shared_ptr<void>> allocate_shared(const std::shared_ptr<Backend>& backend, int64_t bytes);

}  // namespace lazuli
