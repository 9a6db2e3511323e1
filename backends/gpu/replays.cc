#include "lazuli/backends/gpu/replays.h"

#include <algorithm>

namespace lazuli::gpu {
namespace {

/// Enough for a full and a short batch in each of two sets of buffers, with their commits.
constexpr size_t kKeptLaunches = 8;

bool same_address(const lz_address& a, const lz_address& b) { return a.memory == b.memory && a.offset == b.offset; }

}  // namespace

absl::Status Replays::run(Driver& driver, const lz_launch& launch, absl::FunctionRef<absl::Status()> enqueue) {
  const std::span tensors(launch.tensors, launch.tensor_count);
  const auto seen = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.batch == launch.batch && entry.commit == launch.commit &&
           std::ranges::equal(entry.tensors, tensors, same_address);
  });
  if (seen == entries_.end()) {
    if (entries_.size() == kKeptLaunches) entries_.pop_back();
    entries_.push_front({launch.batch, launch.commit, {tensors.begin(), tensors.end()}});
    return enqueue();
  }
  entries_.splice(entries_.begin(), entries_, seen);
  if (seen->recording == nullptr) seen->recording = driver.record(enqueue);
  return seen->recording == nullptr ? enqueue() : seen->recording->replay();
}

}  // namespace lazuli::gpu
