#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "lazuli/backends/gpu/codegen/skeletons.h"
#include "lazuli/backends/gpu/runtime/driver.h"
#include "lazuli/backends/gpu/runtime/replays.h"
#include "lazuli/backends/gpu/shared_parts.h"

namespace lazuli::gpu {

/// A list of kernels, compiled for a driver that outlives it. The calls are those of plugin.h.
class Program {
 public:
  static absl::StatusOr<std::unique_ptr<Program>> compile(Driver& driver, SharedParts& shared,
                                                          std::span<const lz_kernel* const> kernels,
                                                          const std::filesystem::path& cache_folder);
  ~Program();

  absl::Status launch(const lz_launch& launch);
  absl::Status wait(lz_fault& fault);

 private:
  struct Step {
    const lz_kernel* kernel = nullptr;
    Routine routine;
    /// Null if the routine has no body.
    std::shared_ptr<const CompiledFunction> function;
    /// Definition::sizes.
    std::vector<int64_t> sizes;
  };

  Program(Driver& driver, const Geometry& geometry) : driver_(driver), geometry_(geometry) {}

  absl::Status build(SharedParts& shared, std::span<const lz_kernel* const> kernels,
                     const std::filesystem::path& cache_folder);
  /// The size that the kernels were built for, or less if one of them cannot run at that.
  absl::StatusOr<int64_t> allowed_group_size() const;
  absl::Status allocate_workspace(SharedParts& shared);
  absl::Status enqueue(const Step& step, const lz_launch& launch);
  absl::Status enqueue_passes(const Step& step, const lz_launch& launch, const Passes& passes);
  absl::Status take_fault(lz_fault& fault);

  Driver& driver_;
  Geometry geometry_;
  std::vector<Step> steps_;
  /// The check kernels, indexed by lz_kernel::check.
  std::vector<const lz_kernel*> checks_;
  std::shared_ptr<void> scratch_;
  Workspace workspace_;
  Replays replays_;
  std::vector<Argument> arguments_;
};

}  // namespace lazuli::gpu
