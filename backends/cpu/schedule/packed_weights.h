#pragma once

#include <map>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "lazuli/backends/cpu/runtime/routine.h"
#include "lazuli/backends/cpu/runtime/workers.h"

namespace lazuli::cpu {

class CompiledKernel;

/// Copies of an executable's weights in the layouts that its routines like best. All workers share them, and so do
/// kernels that read the same weights in the same way.
class PackedWeights {
 public:
  static constexpr int kNone = -1;

  /// A copy, and a kernel that can make it.
  struct Use {
    int copy = kNone;
    const CompiledKernel* maker = nullptr;
  };

  /// The number of the kernel's copy, or kNone.
  int add(const CompiledKernel& compiled, const Plan& plan);

  /// Brings a stage's copies up to date. Steady weights are packed when they have changed, and others if `is_reread`.
  /// No copy is in `uses` twice, and the first `count` workers have memory for any of their kernels.
  absl::Status refresh(std::span<const Use> uses, bool is_reread, const Launch& launch, Workers& workers, int count);

  /// Whether one of `uses` is of weights that are not steady.
  bool any_changes(std::span<const Use> uses) const;
  /// The memory of the steady copies, and perhaps of the others.
  double bytes(bool with_changing) const;

  /// For Call::packed, after a refresh.
  std::byte* find(int copy) const {
    return copy != kNone && copies_[copy].is_valid ? memory_of(copies_[copy]) : nullptr;
  }

 private:
  struct Copy {
    int64_t offset;
    int64_t bytes;
    int64_t parts;
    bool is_steady;
    bool is_valid = false;
    std::optional<uint64_t> version;
  };

  /// Allocated when it is first needed.
  struct Pool {
    int64_t bytes = 0;
    HostMemory memory;
  };

  std::byte* memory_of(const Copy& copy) const {
    return (copy.is_steady ? steady_ : changing_).memory.get() + copy.offset;
  }

  std::vector<Copy> copies_;
  /// By tensor and Packing::layout.
  std::map<std::pair<int, Sizes>, int> numbers_;
  Pool steady_;
  Pool changing_;
};

}  // namespace lazuli::cpu
