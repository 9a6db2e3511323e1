#pragma once

#include <optional>
#include <vector>

#include "lazuli/backends/cpu/stage.h"

namespace lazuli::cpu {

/// Copies of a stage's weights in the layouts that its routines like best, which all workers share. Steady weights are
/// packed when they have changed; others in each launch that reads them for several tiles.
class PackedWeights {
 public:
  static constexpr int kNone = -1;

  /// The number of the kernel's copy, or kNone. The kernel stays where it is from now on.
  int add(const CompiledKernel& compiled, const Plan& plan);

  /// Brings the copies up to date. The first `count` workers have memory for any of the kernels.
  absl::Status refresh(const Launch& launch, Workers& workers, bool is_reread, int count);

  /// For Call::packed.
  std::byte* find(int number) const {
    return number != kNone && copies_[number].is_valid ? copies_[number].memory.get() : nullptr;
  }

 private:
  struct Copy {
    const CompiledKernel* compiled;
    Packing packing;
    bool is_steady;
    bool is_valid = false;
    HostMemory memory;
  };

  std::vector<Copy> copies_;
  std::optional<uint64_t> version_;
};

}  // namespace lazuli::cpu
