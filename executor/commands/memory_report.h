// All the memory that a command takes with one batch of data, for `inspect`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lazuli/base/platform/memory.h"
#include "lazuli/lazuli.h"

namespace lazuli::executor {

/// The memory of this process at three points on the way to a compiled program. Other commands take the same way, so
/// these stand for them too.
struct Footprints {
  platform::ProcessMemory before_loading;
  platform::ProcessMemory after_loading;
  platform::ProcessMemory after_compiling;
};

struct MemoryPart {
  /// The part's key in JSON, and its label for people.
  const char* key;
  const char* label;
  double bytes;
};

struct MemoryReport {
  /// What is held at once while the program runs.
  std::vector<MemoryPart> parts;
  /// Their sum, and the share of it that is on the device.
  double running_bytes = 0;
  double device_bytes = 0;
  /// The measured peak while the file is read and the program compiled.
  double setup_bytes = 0;

  double peak_bytes() const;
  /// A line for each part that is not empty, and for the totals.
  std::string to_string() const;
};

MemoryReport report_memory(const Program& program, bool trains, int64_t batch, const Footprints& seen);

}  // namespace lazuli::executor
