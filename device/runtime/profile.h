// Where a device's time went.
#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

namespace lazuli {

/// The kernels that have run on one device, timed by the device's own clock. Any thread may read it.
class Profile {
 public:
  /// One fused kernel, summed over its runs.
  struct Entry {
    /// The kernel's kind and sizes, such as "matmul [batch, 784, 256]".
    std::string kernel;
    /// The DeviceOperations behind it.
    std::string operations;
    /// The user's tensors that it works for, such as: "hidden", gradient of "w".
    std::string tensors;
    int64_t runs = 0;
    double seconds = 0;
    /// These are counted from the kernel, and not measured. Each element that it reads or writes counts once, and a
    /// function such as exp counts as one FLOP.
    double bytes = 0;
    double flops = 0;
  };

  /// One run of a kernel. The events of one launch follow each other without gaps.
  struct Event {
    int entry = 0;
    int64_t batch = 0;
    /// In seconds since the device was opened.
    double start = 0;
    double seconds = 0;
  };

  /// Runs beyond this number make no events, but still count in the entries.
  static constexpr size_t kMaxEvents = 200'000;

  std::vector<Entry> entries() const;
  std::vector<Event> events() const;
  /// For people: the entries that have run, the slowest first.
  std::string table() const;

 private:
  friend class PlanProfiler;

  std::chrono::steady_clock::time_point opened_ = std::chrono::steady_clock::now();
  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
  std::vector<Event> events_;
};

}  // namespace lazuli
