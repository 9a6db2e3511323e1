// A stage is a part of a plan that the workers do between two meetings.
#pragma once

#include <memory>

#include "lazuli/backends/cpu/routine.h"
#include "lazuli/backends/cpu/workers.h"

namespace lazuli::cpu {

class Stage {
 public:
  virtual ~Stage() = default;
  /// Launch::seconds starts at the stage's own first kernel.
  virtual absl::Status run(const Launch& launch, Workers& workers) const = 0;
};

/// A tiled phase: each worker takes its tiles of samples through all the kernels. With fewer samples than workers,
/// they may divide each kernel instead.
std::unique_ptr<Stage> make_tiled_stage(const Plan& plan, const Phase& phase, const Primitives& simd);

/// One kernel, which the workers divide along an axis of its output.
std::unique_ptr<Stage> make_split_stage(const Kernel& kernel, const Primitives& simd);

/// A kernel with its routine.
class CompiledKernel {
 public:
  /// `batch` is the size at which it is likely to be divided into shares.
  CompiledKernel(const Kernel& kernel, const Primitives& simd, int64_t batch);

  const Kernel& kernel() const { return kernel_; }
  /// The kernel's views, in the order of Call::cursors.
  const std::vector<const View*>& views() const { return views_; }
  /// What a call takes of its worker's memory, from the start.
  int64_t worker_bytes() const { return cursor_bytes_ + round_up(routine_->scratch_bytes(), kAlignment); }
  double cycles(int64_t batch) const { return cycles_ * static_cast<double>(kernel_.batched ? batch : 1); }

  /// A call over the whole domain, with each cursor at the start of its view in `launch`.
  Call whole_call(const Launch& launch, Worker& worker) const;
  /// Narrows `call` to `size` steps from `begin` along `axis`.
  void narrow(Call& call, int axis, int64_t begin, int64_t size) const;
  void run(const Call& call) const { routine_->run(call); }

  /// How many workers the kernel is worth on its own, divided along an axis of its output.
  int count_shares(const Workers& workers, int64_t batch) const;
  /// Narrows a whole call to one of those shares.
  void narrow_to_share(Call& call, int index, int count) const;

 private:
  const Kernel& kernel_;
  std::unique_ptr<Routine> routine_;
  std::vector<const View*> views_;
  int64_t cursor_bytes_;
  double cycles_;
  int split_axis_ = kNoAxis;
  int64_t split_unit_ = 1;
};

}  // namespace lazuli::cpu
