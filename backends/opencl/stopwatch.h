#pragma once

#include <deque>

#include "lazuli/backends/opencl/handles.h"

namespace lazuli::opencl {

/// Times a run of commands on the device's clock, through their own events. Markers between them would be simpler, but
/// many drivers give those no times, or the host's.
class Stopwatch {
 public:
  Stopwatch() = default;
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch();

  /// Returns the `event` argument for the next command that is enqueued.
  cl_event* next_event() { return &events_.emplace_back(nullptr); }

  /// The time from the start of the first command to the end of the last, or 0 if there were none. All commands must
  /// have finished.
  absl::StatusOr<double> seconds() const;

 private:
  std::deque<cl_event> events_;
};

/// For a command that is timed only if there is a stopwatch.
inline cl_event* next_event_of(Stopwatch* stopwatch) {
  return stopwatch != nullptr ? stopwatch->next_event() : nullptr;
}

}  // namespace lazuli::opencl
