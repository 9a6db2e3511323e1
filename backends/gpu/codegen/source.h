// The source of a program's functions.
//
// Skeletons are written in what CUDA C++ and OpenCL C have in common, and these names, which a language's table of
// spellings defines with the help of GROUP_SIZE:
//
//   i64, u64                    64-bit integers
//   KERNEL, FUNCTION            what precedes a kernel's name, and a helper's return type
//   GLOBAL, LOCAL               what a pointer into device memory has, and one into a group's memory
//   SHARED                      what declares an array in a group's memory
//   THREAD_ID, GROUP_ID         the thread's number in its group, and the group's in the launch
//   BARRIER()                   waits for the group, and for its writes
//   WARP_SIZE                   the threads that can exchange values without a barrier, or 1
//   SHUFFLE_XOR(value, mask)    the value of that thread of the warp whose number differs in those bits
//   ATOMIC_OR(to, bits), ATOMIC_INCREMENT(to), POPULATION_COUNT(bits)     on 32 bits
//   FLOAT_FROM_BITS(bits), BITS_OF_FLOAT(x)
//
// The table also keeps the compiler from contracting a multiplication and an addition. A second one, for the programs
// that need it, switches doubles on, and has DOUBLE_FROM_BITS. source.cc builds further helpers from those, and defines
// the type of an index, `idx`, with its unsigned form `uidx`.
#pragma once

#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "lazuli/backends/gpu/runtime/driver.h"

namespace lazuli::gpu {

/// The text of one program, with each distinct function once.
class Source {
 public:
  Source(const Traits& traits, int64_t group_size, bool has_wide_indices);

  /// Adds a function, given all of it but its name, unless it is there. It returns its number.
  int add(const std::string& definition);
  int size() const { return static_cast<int>(numbers_.size()); }
  static std::string name_of(int number) { return "kernel" + std::to_string(number); }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  /// Helpers that few programs need, after a text that shows their use. They are added just before the first such
  /// function.
  std::vector<std::pair<std::string, std::string>> unused_helpers_;
  /// The number of each function, by its definition.
  std::unordered_map<std::string, int> numbers_;
};

}  // namespace lazuli::gpu
