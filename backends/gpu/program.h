#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lazuli/backends/gpu/runtime/replays.h"
#include "lazuli/backends/gpu/schedule.h"
#include "lazuli/backends/gpu/shared_parts.h"

namespace lazuli::gpu {

/// A list of kernels, compiled for a driver that outlives it. The calls are those of plugin.h.
class Program {
 public:
  /// `for_library` is as in Assumptions.
  static absl::StatusOr<std::unique_ptr<Program>> compile(Driver& driver, SharedParts& shared,
                                                          std::span<const lz_kernel* const> kernels,
                                                          std::set<const lz_kernel*> for_library);
  ~Program();

  absl::Status launch(const lz_launch& launch);
  absl::Status wait(lz_fault& fault);
  absl::Status wait_for_milestone(int milestone);
  absl::StatusOr<lz_description> describe(int64_t batch);

 private:
  Program(Driver& driver, SharedParts& shared, std::span<const lz_kernel* const> kernels);

  absl::Status build(Geometry geometry, const Assumptions& assumptions);
  /// Builds the program anew if the launch breaks its assumptions, and makes room for its scratch memory.
  absl::Status prepare(const lz_launch& launch);
  /// Those that hold for the launch, if the present ones do not.
  std::optional<Assumptions> weaken_assumptions(const lz_launch& launch);

  /// With `only_pass`, the command's other passes are left out.
  absl::Status enqueue(size_t index, const lz_launch& launch, std::optional<size_t> only_pass = std::nullopt);
  absl::Status call_library(const Command& command, const lz_launch& launch);
  absl::Status launch_in_parts(const lz_launch& launch);
  absl::Status launch_with_times(const lz_launch& launch);
  absl::Status take_fault(lz_fault& fault);

  Driver& driver_;
  SharedParts& shared_;
  std::span<const lz_kernel* const> kernels_;
  int64_t max_narrow_batch_;

  std::unique_ptr<Schedule> schedule_;
  /// For each command. It is null for those of a library.
  std::vector<std::shared_ptr<const CompiledFunction>> functions_;
  /// See status_layout.h.
  void* status_ = nullptr;
  Scratch scratch_;
  /// For the batch size of the last launch.
  ScratchLayout layout_;
  int64_t layout_batch_ = -1;

  Replays replays_;
  std::vector<Argument> arguments_;
  /// If the device's last work was this program's commit: where the scalars are that it has copied.
  std::vector<lz_address> scalar_addresses_;
  std::string source_;
};

}  // namespace lazuli::gpu
