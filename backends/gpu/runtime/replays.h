#pragma once

#include <list>
#include <memory>
#include <vector>

#include "lazuli/backends/gpu/runtime/driver.h"

namespace lazuli::gpu {

/// Recordings of a program's latest launches. One that comes a second time, with the same batch size and addresses, is
/// recorded, and from then on costs the host one call. Whatever else changes between steps is in device memory.
///
/// A recording that fails costs only time, so it is no error. It is tried again, and if it keeps failing, the standard
/// error stream gets the cause, once.
class Replays {
 public:
  /// Has the effect of calling `enqueue`, which must depend on nothing but `launch` and `part`.
  absl::Status run(Driver& driver, const lz_launch& launch, size_t part, absl::FunctionRef<absl::Status()> enqueue);
  /// For when the functions or the scratch memory change.
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    int64_t batch = 0;
    int32_t commit = 0;
    size_t part = 0;
    std::vector<lz_address> tensors;
    std::unique_ptr<Recording> recording;
  };

  /// Null if there is none for now.
  std::unique_ptr<Recording> try_to_record(Driver& driver, absl::FunctionRef<absl::Status()> enqueue);

  /// The most recently used is first.
  std::list<Entry> entries_;
  int64_t failures_in_a_row_ = 0;
  int64_t launches_before_next_try_ = 0;
};

}  // namespace lazuli::gpu
