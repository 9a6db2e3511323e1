#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "lazuli/backends/cpu/runtime/routine.h"
#include "lazuli/backends/cpu/runtime/workers.h"

namespace lazuli::cpu {

/// How workers split one kernel: into `count` shares along `axis`, which start at multiples of `unit`. With
/// kNoAxis, the routine deals the shares out itself.
struct Division {
  int count = 1;
  int axis = kNoAxis;
  int64_t unit = 1;
};

/// A kernel with its routine. It makes the Calls that the routine runs on.
class CompiledKernel {
 public:
  /// The arguments have to outlive it.
  CompiledKernel(const Kernel& kernel, const Primitives& simd, std::optional<int> steady_input = std::nullopt);

  const Kernel& kernel() const { return kernel_; }
  const Routine& routine() const { return *routine_; }
  /// The kernel's views, in the order of Call::cursors.
  const std::vector<const View*>& views() const { return views_; }
  /// How much a call uses at the start of its worker's memory: the cursors, and then the routine's scratch memory.
  int64_t worker_bytes() const { return cursor_bytes_ + round_up(routine_->scratch_bytes(), kAlignment); }
  /// The estimated time on one worker.
  double cycles(int64_t batch) const {
    return std::max(min_cycles_, cycles_per_sample_ * static_cast<double>(kernel_.batched ? batch : 1));
  }

  /// A call over the whole domain, with each cursor at the start of its view in `launch`.
  Call whole_call(const Launch& launch, Worker& worker) const;
  /// Narrows a whole call to `size` steps from `begin` along `axis`.
  void narrow(Call& call, int axis, int64_t begin, int64_t size) const;
  void run(const Call& call) const { routine_->run(call); }

  /// Splits the kernel among as many workers as its size repays. No two of them write the same element.
  /// If the weights are cached, a share need not be long enough to repay reading them.
  Division divide(const Workers& workers, int64_t batch, bool has_cached_weights = false) const;
  /// The same among up to `max_workers`, whatever its size.
  Division divide_among(int max_workers, int64_t batch, bool has_cached_weights = false) const;
  /// Narrows a whole call to the share of worker `index`.
  void narrow_to_share(Call& call, const Division& division, int index) const;

 private:
  const Kernel& kernel_;
  std::unique_ptr<Routine> routine_;
  std::vector<const View*> views_;
  int64_t cursor_bytes_;
  /// For a kernel that is not batched, the cycles of all of it.
  double cycles_per_sample_;
  double min_cycles_;
};

}  // namespace lazuli::cpu
