// The launches of a program. Making them needs no device.
//
// The passes of all tasks are sorted into rounds, and those of a round share a launch. A wave takes as many rounds as
// its longest routine. But the passes that sort indices go into earlier rounds if they can, and those that only add up
// partial sums go into the next wave's, so that neither costs a launch of its own.
#pragma once

#include <span>
#include <vector>

#include "lazuli/backends/gpu/codegen/function.h"

namespace lazuli::gpu {

/// One launch of a generated function, or the calls of a library for one kernel.
struct Command {
  /// Their bodies have gone into the function.
  std::vector<Pass> passes;
  /// For each pass, the kernels that it does work for.
  std::vector<std::vector<size_t>> kernels;
  /// For a library, it has no definition, and at most one mark, which is that of an array.
  Function function;
  const lz_kernel* library_kernel = nullptr;
  bool commits = false;
};

/// Where the arrays lie in the scratch memory at one batch size. Those that are never alive together may overlap.
struct ScratchLayout {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
};

class Schedule {
 public:
  /// The kernels have to outlive it.
  Schedule(std::span<const lz_kernel* const> kernels, const Geometry& geometry, const Assumptions& assumptions);

  const Context& context() const { return context_; }
  const std::vector<Command>& commands() const { return commands_; }
  /// The check kernels, by lz_kernel::check. Some may be null.
  const std::vector<const lz_kernel*>& checks() const { return checks_; }
  int64_t status_bytes() const { return status_bytes_; }
  /// The tensors that the commit copies to StatusHeader::scalars.
  const std::vector<int>& copied_scalars() const { return copied_scalars_; }
  /// For each milestone from 1 on, how many of the commands reach it.
  const std::vector<size_t>& milestones() const { return milestones_; }
  /// Whether the commit reads what the kernels before it have left in the scratch memory.
  bool keeps_scratch_for_commit() const;

  ScratchLayout lay_out_scratch(int64_t batch) const;

 private:
  struct Lifetime {
    size_t first_command = SIZE_MAX;
    size_t last_command = 0;
  };

  void lay_out_status(std::span<const lz_kernel* const> kernels);
  void find_milestones(std::span<const lz_kernel* const> kernels);

  Context context_;
  std::vector<Command> commands_;
  std::vector<const lz_kernel*> checks_;
  int64_t status_bytes_ = 0;
  std::vector<int> copied_scalars_;
  std::vector<size_t> milestones_;
  /// For each array.
  std::vector<Lifetime> lifetimes_;
};

/// The largest batch for which the kernels can do with indices of 32 bits, or -1.
int64_t max_batch_of_narrow_indices(std::span<const lz_kernel* const> kernels);

}  // namespace lazuli::gpu
