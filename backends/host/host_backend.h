// What the back ends that run on the host share: memory, and a queue that does each piece of work at once.
#pragma once

#include <chrono>
#include <optional>
#include <utility>

#include "lazuli/device/runtime/backend.h"

namespace lazuli {

class HostExecutable : public Executable {
 public:
  /// Runs the phases that `launch` asks for, and passes what the checks find to raise_fault.
  virtual absl::Status run(const Launch& launch, std::optional<Fault>& fault) = 0;
};

/// Its compile() must return a HostExecutable.
class HostBackend : public Backend {
 public:
  explicit HostBackend(BackendInfo info) : info_(std::move(info)) { info_.allocates_on_host = true; }

  const BackendInfo& info() const override { return info_; }
  absl::StatusOr<void*> allocate(int64_t bytes) override;
  void release(void* memory) override;
  absl::StatusOr<std::unique_ptr<Queue>> make_queue() override;

 private:
  BackendInfo info_;
};

inline std::byte* host_pointer(Address address) { return static_cast<std::byte*>(address.memory) + address.offset; }

/// Adds the time until its end to `seconds[index]`, unless `seconds` is empty.
class Stopwatch {
 public:
  Stopwatch(std::span<double> seconds, size_t index) : total_(seconds.empty() ? nullptr : &seconds[index]) {
    if (total_ != nullptr) start_ = std::chrono::steady_clock::now();
  }
  ~Stopwatch() {
    if (total_ != nullptr) *total_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

 private:
  double* total_;
  std::chrono::steady_clock::time_point start_;
};

/// Keeps whichever of the two comes first by check and row, and on a tie the one that is there.
inline void raise_fault(std::optional<Fault>& kept, const Fault& fault) {
  if (!kept || std::pair(fault.check, fault.row) < std::pair(kept->check, kept->row)) kept = fault;
}

}  // namespace lazuli
