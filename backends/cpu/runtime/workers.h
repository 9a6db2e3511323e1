#pragma once

#include <absl/status/status.h>
#include <atomic>

#include <optional>
#include <vector>

#include "lazuli/backends/cpu/runtime/routine.h"
#include "lazuli/backends/cpu/runtime/thread_pool.h"
#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {

/// A block of memory that is replaced, without its contents, when a larger one is needed.
struct GrowingMemory {
  /// `purpose` is for the error.
  absl::Status reserve(int64_t wanted, const char* purpose);

  HostMemory memory;
  int64_t bytes = 0;
};

/// The memory of one share of a stage's work. It belongs to the share's number, not to the thread that happens to run
/// it, so the same count of threads always gives the same bits.
struct alignas(kAlignment) Worker : GrowingMemory {
  std::optional<Fault> fault;
  /// In Workers::run_items: the next item of its share that nobody has taken.
  std::atomic<int64_t> next_item = 0;
};

/// One program's workers. Their memory only grows.
class Workers {
 public:
  explicit Workers(ThreadPool& pool) : pool_(pool), workers_(pool.size()) {}

  Worker& operator[](int index) { return workers_[index]; }

  /// How many workers are worth starting, for work that takes `cycles` and cannot be cut into more than `parts`.
  int count_for(double cycles, int64_t parts) const;
  /// The same for a light pass over data that lies in the caches of several cores, which one alone is slow to fetch.
  int count_for_spread_bytes(int64_t bytes, int64_t parts) const;
  /// Gives the first `count` workers at least `bytes` each.
  absl::Status reserve(int count, int64_t bytes);
  /// Memory that the workers of one stage use together. Like their own, it lasts only as long as the stage.
  absl::Status reserve_shared(int64_t bytes) { return shared_.reserve(bytes, "the threads' shared scratch memory"); }
  std::byte* shared() const { return shared_.memory.get(); }

  /// Another block, which stays as it is until the next launch that computes.
  GrowingMemory& keep_memory() {
    if (kept_blocks_ == kept_.size()) kept_.emplace_back();
    return kept_[kept_blocks_++];
  }
  void give_up_kept_memory() { kept_blocks_ = 0; }

  void run(int count, absl::FunctionRef<void(int)> share) { pool_.run(count, share); }
  /// Has up to `count` workers call visit(worker, item) for each item below `items`. Each begins with its own share,
  /// and then helps with those of the others, so a core that is slow or busy holds nobody up. The result of an item
  /// must not depend on who computes it.
  void run_items(int count, int64_t items, absl::FunctionRef<void(Worker& worker, int64_t item)> visit);
  /// Moves the workers' faults into `fault`.
  void collect_faults(std::optional<Fault>& fault);

 private:
  ThreadPool& pool_;
  std::vector<Worker> workers_;
  GrowingMemory shared_;
  std::vector<GrowingMemory> kept_;
  size_t kept_blocks_ = 0;
};

/// Part `index` of `count` nearly equal parts of [0, total), which start at multiples of `unit`.
struct Share {
  Share(int64_t total, int64_t index, int64_t count, int64_t unit = 1);

  int64_t begin = 0;
  int64_t size;
};

}  // namespace lazuli::cpu
