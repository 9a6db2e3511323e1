// A stage is a part of a plan that the workers do between two meetings.
#pragma once

#include <algorithm>
#include <memory>

#include "lazuli/backends/cpu/runtime/routine.h"
#include "lazuli/backends/cpu/runtime/workers.h"
#include "lazuli/backends/cpu/schedule/packed_weights.h"

namespace lazuli::cpu {

/// What the stages of an executable ask for at one batch size.
struct StageMemory {
  /// For each worker. The stages take turns with this memory.
  std::vector<int64_t> worker_bytes;
  /// What they keep for themselves.
  double own_bytes = 0;
  bool packs_changing_weights = false;

  /// As Workers::reserve.
  void reserve(int count, int64_t bytes);
};

class Stage {
 public:
  virtual ~Stage() = default;
  /// Launch::seconds starts at the stage's own first kernel.
  virtual absl::Status run(const Launch& launch, Workers& workers) = 0;
  /// Adds what run() would allocate.
  virtual void count_memory(int64_t batch, const Workers& workers, StageMemory& memory) const = 0;
};

/// A tiled phase: each worker takes its tiles of samples through all the kernels. With few samples for each,
/// they may divide each kernel instead.
std::unique_ptr<Stage> make_tiled_stage(const Plan& plan, const Phase& phase, const Primitives& simd,
                                        PackedWeights& weights);

/// One kernel, which the workers divide along an axis of its output.
std::unique_ptr<Stage> make_split_stage(const Kernel& kernel, const Primitives& simd);

/// How workers share one kernel: `count` of them, along an axis of its output.
struct Division {
  int count = 1;
  int axis = kNoAxis;
  int64_t unit = 1;
};

/// A kernel with its routine.
class CompiledKernel {
 public:
  CompiledKernel(const Kernel& kernel, const Primitives& simd);

  const Kernel& kernel() const { return kernel_; }
  const Routine& routine() const { return *routine_; }
  /// The kernel's views, in the order of Call::cursors.
  const std::vector<const View*>& views() const { return views_; }
  /// What a call takes of its worker's memory, from the start.
  int64_t worker_bytes() const { return cursor_bytes_ + round_up(routine_->scratch_bytes(), kAlignment); }
  double cycles(int64_t batch) const {
    return std::max(least_cycles_, cycles_ * static_cast<double>(kernel_.batched ? batch : 1));
  }

  /// A call over the whole domain, with each cursor at the start of its view in `launch`.
  Call whole_call(const Launch& launch, Worker& worker) const;
  /// Narrows `call` to `size` steps from `begin` along `axis`.
  void narrow(Call& call, int axis, int64_t begin, int64_t size) const;
  void run(const Call& call) const { routine_->run(call); }

  /// Among as many workers as the kernel is worth on its own.
  Division divide(const Workers& workers, int64_t batch) const;
  /// Narrows a whole call to one worker's share.
  void narrow_to_share(Call& call, const Division& division, int index) const;

 private:
  const Kernel& kernel_;
  std::unique_ptr<Routine> routine_;
  std::vector<const View*> views_;
  int64_t cursor_bytes_;
  double cycles_;
  double least_cycles_;
};

}  // namespace lazuli::cpu
