#include "lazuli/backends/cpu/runtime/workers.h"

#include <algorithm>

#include "lazuli/backends/host/host_backend.h"
#include "lazuli/base/status.h"

namespace lazuli::cpu {
namespace {

/// Below this, handing over the work and moving its data between caches cost more than a worker saves.
constexpr double kCyclesPerWorker = 15'000;

}  // namespace

int Workers::count_for(double cycles, int64_t parts) const {
  const double limit =
      std::min({cycles / kCyclesPerWorker, static_cast<double>(parts), static_cast<double>(pool_.size())});
  return std::max(1, static_cast<int>(limit));
}

absl::Status Workers::reserve(int count, int64_t bytes) {
  for (Worker& worker : std::span(workers_).first(count)) {
    if (worker.bytes >= bytes) continue;
    worker.memory.reset();  // First, so that the old and the new block never exist together.
    worker.bytes = 0;
    LZ_ASSIGN_OR_RETURN(worker.memory, within("a thread's scratch memory", allocate_host_memory(bytes)));
    worker.bytes = bytes;
  }
  return absl::OkStatus();
}

void Workers::collect_faults(std::optional<Fault>& fault) {
  for (Worker& worker : workers_) {
    if (!worker.fault) continue;
    raise_fault(fault, *worker.fault);
    worker.fault.reset();
  }
}

Share::Share(int64_t total, int64_t index, int64_t count, int64_t unit) {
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
