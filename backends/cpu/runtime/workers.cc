#include "lazuli/backends/cpu/runtime/workers.h"

#include <algorithm>

#include "lazuli/backends/host/host_backend.h"
#include "lazuli/base/status.h"

namespace lazuli::cpu {
namespace {

/// Below this, handing over the work and moving its data between caches cost more than a worker saves.
constexpr double kCyclesPerWorker = 15'000;

}  // namespace

absl::Status GrowingMemory::reserve(int64_t wanted, const char* purpose) {
  if (bytes >= wanted) return absl::OkStatus();
  memory.reset();  // First, so that the old and the new block never exist together.
  bytes = 0;
  LZ_ASSIGN_OR_RETURN(memory, within(purpose, allocate_host_memory(wanted)));
  bytes = wanted;
  return absl::OkStatus();
}

int Workers::count_for(double cycles, int64_t parts) const {
  const double limit =
      std::min({cycles / kCyclesPerWorker, static_cast<double>(parts), static_cast<double>(pool_.size())});
  return std::max(1, static_cast<int>(limit));
}

int Workers::count_for_spread_bytes(int64_t bytes, int64_t parts) const {
  constexpr double kCyclesPerByte = 1.5;
  return count_for(static_cast<double>(bytes) * kCyclesPerByte, parts);
}

absl::Status Workers::reserve(int count, int64_t bytes) {
  for (Worker& worker : std::span(workers_).first(count)) {
    LZ_RETURN_IF_ERROR(worker.reserve(bytes, "a thread's scratch memory"));
  }
  return absl::OkStatus();
}

void Workers::run_items(int count, int64_t items, absl::FunctionRef<void(Worker& worker, int64_t item)> visit) {
  count = static_cast<int>(std::clamp<int64_t>(items, 1, count));
  for (int index = 0; index < count; ++index) workers_[index].next_item = Share(items, index, count).begin;

  run(count, [&](int index) {
    for (int turn = 0; turn < count; ++turn) {
      const int owner = (index + turn) % count;
      const Share share(items, owner, count);
      std::atomic<int64_t>& next = workers_[owner].next_item;
      // A share that has not been begun is left to its own task, which the pool will run in any case.
      const int64_t end = share.begin + share.size;
      if (owner != index && (next == share.begin || next >= end)) continue;
      for (int64_t item = next++; item < end; item = next++) visit(workers_[index], item);
    }
  });
}

void Workers::collect_faults(std::optional<Fault>& fault) {
  for (Worker& worker : workers_) {
    if (!worker.fault) continue;
    raise_fault(fault, *worker.fault);
    worker.fault.reset();
  }
}

Share::Share(int64_t total, int64_t index, int64_t count, int64_t unit) : size(total) {
  if (count == 1) return;  // A small step has no time for the divisions.
  const int64_t units = divide_up(total, unit);
  const int64_t units_each = units / count;
  const int64_t shares_with_extra_unit = units % count;
  const auto start_of = [&](int64_t share) {
    const int64_t units_before = units_each * share + std::min(share, shares_with_extra_unit);
    return std::min(total, units_before * unit);
  };
  begin = start_of(index);
  size = start_of(index + 1) - begin;
}

}  // namespace lazuli::cpu
