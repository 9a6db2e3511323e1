#pragma once

#include <absl/status/status.h>

#include <optional>
#include <vector>

#include "lazuli/backends/cpu/runtime/routine.h"
#include "lazuli/backends/cpu/runtime/thread_pool.h"
#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {

/// The memory of one share of a stage's work. It belongs to the share's number, not to the thread that happens to run
/// it, so the same count of threads always gives the same bits.
struct alignas(kAlignment) Worker {
  HostMemory memory;
  int64_t bytes = 0;
  std::optional<Fault> fault;
};

/// One executable's workers. Their memory only grows.
class Workers {
 public:
  explicit Workers(ThreadPool& pool) : pool_(pool), workers_(pool.size()) {}

  Worker& operator[](int index) { return workers_[index]; }

  /// How many workers are worth starting, for work that takes `cycles` and cannot be cut into more than `parts`.
  int count_for(double cycles, int64_t parts) const;
  /// Gives the first `count` workers at least `bytes` each.
  absl::Status reserve(int count, int64_t bytes);
  void run(int count, absl::FunctionRef<void(int)> share) { pool_.run(count, share); }
  /// Moves the workers' faults into `fault`.
  void collect_faults(std::optional<Fault>& fault);

 private:
  ThreadPool& pool_;
  std::vector<Worker> workers_;
};

/// Part `index` of `count` nearly equal parts of [0, total), which start at multiples of `unit`.
struct Share {
  Share(int64_t total, int64_t index, int64_t count, int64_t unit = 1);

  int64_t begin;
  int64_t size;
};

}  // namespace lazuli::cpu
