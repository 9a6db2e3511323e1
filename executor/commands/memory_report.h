// All the memory that a command takes with one batch of data, for `inspect`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lazuli/lazuli.h"

namespace lazuli::executor {

/// The resident memory of this process, in bytes. It is zeros where the system does not tell.
struct ProcessMemory {
  static ProcessMemory now();

  double current = 0;
  double peak = 0;
};

/// What `inspect` has seen of its own process on the way to a program, which other commands go too.
struct Footprints {
  ProcessMemory before_loading;
  ProcessMemory after_loading;
  ProcessMemory after_compiling;
};

struct MemoryPart {
  /// For JSON, and for people.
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
