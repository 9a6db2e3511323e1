#include "lazuli/backends/gpu/runtime/replays.h"

#include <algorithm>
#include <cstdio>

#include "lazuli/base/status.h"

namespace lazuli::gpu {
namespace {

/// Enough for a full and a short batch in each of two sets of buffers, each in up to four parts.
constexpr size_t kKeptLaunches = 16;
/// Another thread can spoil a recording now and then. After this many failures in a row, the cause is taken to last.
constexpr int64_t kImmediateTries = 3;
/// After that, tries are rare. One that fails doubles the host's work for its launch.
constexpr int64_t kLaunchesBetweenLaterTries = 100;

bool same_address(const lz_address& a, const lz_address& b) { return a.memory == b.memory && a.offset == b.offset; }

}  // namespace

absl::Status Replays::run(Driver& driver, const lz_launch& launch, size_t part,
                          absl::FunctionRef<absl::Status()> enqueue) {
  const std::span tensors(launch.tensors, launch.tensor_count);
  const auto seen = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.batch == launch.batch && entry.commit == launch.commit && entry.part == part &&
           std::ranges::equal(entry.tensors, tensors, same_address);
  });
  if (seen == entries_.end()) {
    // Only a launch that has succeeded is recorded, since the first one may have to start the BLAS.
    LZ_RETURN_IF_ERROR(enqueue());
    if (entries_.size() == kKeptLaunches) entries_.pop_back();
    entries_.push_front({launch.batch, launch.commit, part, {tensors.begin(), tensors.end()}});
    return absl::OkStatus();
  }
  entries_.splice(entries_.begin(), entries_, seen);
  if (seen->recording == nullptr) seen->recording = try_to_record(driver, enqueue);
  return seen->recording == nullptr ? enqueue() : seen->recording->replay();
}

std::unique_ptr<Recording> Replays::try_to_record(Driver& driver, absl::FunctionRef<absl::Status()> enqueue) {
  if (launches_before_next_try_ > 0) {
    --launches_before_next_try_;
    return nullptr;
  }
  absl::StatusOr<std::unique_ptr<Recording>> recording = driver.record(enqueue);
  if (recording.ok()) {
    failures_in_a_row_ = 0;
    return *std::move(recording);
  }
  if (++failures_in_a_row_ >= kImmediateTries) launches_before_next_try_ = kLaunchesBetweenLaterTries;
  if (failures_in_a_row_ == kImmediateTries) {
    const std::string note = formatted(
        "lazuli: %s: a step cannot be recorded, so its kernels are launched one by one, which is slower: %s\n",
        backend_name(), recording.status().message());
    std::fputs(note.c_str(), stderr);
  }
  return nullptr;
}

}  // namespace lazuli::gpu
