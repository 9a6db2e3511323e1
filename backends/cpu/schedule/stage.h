// A stage is the part of a plan that the workers do between two barriers: a tiled phase, or one kernel of another
// phase, or several that are independent.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "lazuli/backends/cpu/runtime/workers.h"
#include "lazuli/backends/cpu/schedule/compiled_kernel.h"
#include "lazuli/backends/cpu/schedule/packed_weights.h"

namespace lazuli::cpu {

/// The memory that the stages of an executable need at one batch size.
struct StageMemory {
  /// For each worker, the most that any stage needs, since the stages take turns with this memory.
  std::vector<int64_t> worker_bytes;
  /// The same for Workers::shared.
  int64_t shared_bytes = 0;
  /// What the stages keep for themselves, added up.
  double own_bytes = 0;
  /// Whether any stage packs weights that change in each step.
  bool packs_changing_weights = false;

  /// Notes what Workers::reserve would allocate.
  void reserve(int count, int64_t bytes) {
    if (count > std::ssize(worker_bytes)) worker_bytes.resize(count);
    for (int worker = 0; worker < count; ++worker) worker_bytes[worker] = std::max(worker_bytes[worker], bytes);
  }
};

class Stage {
 public:
  virtual ~Stage() = default;

  /// It returns when all workers have finished. Launch::seconds starts at the stage's own first kernel.
  virtual absl::Status run(const Launch& launch, Workers& workers) = 0;
  /// Adds to `memory` what run() would allocate.
  virtual void count_memory(int64_t batch, const Workers& workers, StageMemory& memory) const = 0;
};

/// For a tiled phase. Each worker takes its own tiles of samples through all of the kernels.
std::unique_ptr<Stage> make_tiled_stage(const Plan& plan, const Phase& phase, const Primitives& simd,
                                        PackedWeights& weights);

/// For one kernel, which the workers split along an axis of its output.
std::unique_ptr<Stage> make_split_stage(const Plan& plan, const Kernel& kernel, const Primitives& simd,
                                        PackedWeights& weights);

/// Whether a kernel of `phase` can run beside its neighbours for which this also holds.
bool can_run_in_parallel(const Kernel& kernel, const Phase& phase);

/// For such kernels, of which each may be too small to split. The workers share them all out, with one barrier.
std::unique_ptr<Stage> make_parallel_stage(std::span<const Kernel> kernels, const Primitives& simd,
                                           const Workers& workers);

}  // namespace lazuli::cpu
