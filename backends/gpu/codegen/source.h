// The source of a program's kernels.
//
// Skeletons are written in what CUDA C++ and OpenCL C have in common, and these names, which a language's table of
// spellings defines with the help of GROUP_SIZE:
//
//   i64, u64                    64-bit integers
//   KERNEL, FUNCTION            what precedes a kernel's name, and a helper's return type
//   GLOBAL, LOCAL               what a pointer into device memory has, and one into a group's memory
//   SHARED                      what declares an array in a group's memory
//   THREAD_ID, GROUP_ID         the thread's number in its group, and the group's in the launch
//   BARRIER()                   waits for the group, and for its writes to its memory
//   FLOAT_FROM_BITS(bits), BITS_OF_FLOAT(x)
//   atomic_add_float(to, value) adds to device memory
//
// The table also keeps the compiler from contracting a multiplication and an addition. A second one, for the programs
// that need it, switches doubles on, and has DOUBLE_FROM_BITS and atomic_add_double.
#pragma once

#include <array>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "lazuli/backends/gpu/runtime/driver.h"

namespace lazuli::gpu {

/// The memory that each kernel is given beside its views.
struct Workspace {
  /// See status_layout.h.
  void* status = nullptr;
  /// Floats that a kernel keeps from one of its passes to the next.
  void* scratch = nullptr;
};

/// One launch of a kernel's function. The body sees the number of its group as `group`, and the settings as `setting0`
/// and `setting1`. They carry what depends on the batch size, and each skeleton says what they mean.
struct Pass {
  int64_t groups = 0;
  std::array<int64_t, 2> settings{};
};

/// A kernel's function, all but its name.
struct Definition {
  /// Kernels that differ only in the numbers that they have marked as varying have the same text.
  std::string text;
  /// Those numbers, which are its last arguments.
  std::vector<int64_t> sizes;
};

Definition define_function(const lz_kernel& kernel, const std::string& body);

/// The text of one program, with a function for each distinct kernel.
class Source {
 public:
  Source(const Traits& traits, int64_t group_size);

  /// Adds the function with the text of a Definition, unless it is there, and returns its number.
  int add(const std::string& definition);
  int size() const { return static_cast<int>(numbers_.size()); }
  static std::string name_of(int number) { return "kernel" + std::to_string(number); }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
  /// Helpers that few programs need, by a text that shows their use. They are added just before the first such
  /// function.
  std::map<std::string, std::string> unused_helpers_;
  /// The number of each function, by its definition.
  std::unordered_map<std::string, int> numbers_;
};

/// The address of a view's element at the origin of its kernel's domain.
lz_address start_of(const lz_view& view, const lz_launch& launch);

/// Sets `arguments` to those of `kernel`'s function, for the groups of `pass` from `first_group` on. The sizes of its
/// Definition have yet to follow.
void set_arguments(const lz_kernel& kernel, const lz_launch& launch, const Workspace& workspace, const Pass& pass,
                   int64_t first_group, std::vector<Argument>& arguments);

}  // namespace lazuli::gpu
