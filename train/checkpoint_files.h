// The checkpoint files of a run of fit(). This holds room for them on the disk, and keeps the files that other runs
// have left at their paths.
#pragma once

#include <optional>
#include <vector>

#include "lazuli/base/host_memory.h"
#include "lazuli/io/files/kept_file.h"
#include "lazuli/io/files/replacement_file.h"
#include "lazuli/train/run_settings.h"

namespace lazuli {

/// Only rank 0 has one of these. Settings that are passed as texts are written as Trainer::save takes them.
class CheckpointFiles {
 public:
  /// Both arguments have to outlive this object.
  CheckpointFiles(Trainer& trainer, const FitOptions& options) : trainer_(trainer), options_(options) {}

  /// Declares the file at FitOptions::best to be the one to beat, so that it stays until a better one comes. `is_own`
  /// says that an earlier part of this very run wrote it, and that it need not be kept when it is replaced.
  void adopt_best(bool is_own);
  /// Fails if a run of `total_steps` could not be saved: for lack of room, or because its weights are not finite.
  absl::Status prepare(const Trainer::Texts& settings, int64_t total_steps);
  /// Holds room on the disk, and a little memory, until the next save_last(). So that call succeeds even if the disk
  /// or the memory is full by then.
  absl::Status hold_room();

  /// Writes FitOptions::checkpoint.
  absl::Status save_last(const Trainer::Texts& settings);
  absl::Status save_best(const Trainer::Texts& settings);
  /// Writes NAME-STEP, and removes the oldest such file if there are more than FitOptions::keep.
  absl::Status save_numbered(const RunSettings& settings);
  /// Keeps this run's last checkpoint, which is from `step`, as NAME-STEP. Its path is empty if there is none.
  absl::StatusOr<KeptFile> keep_last(int64_t step);

  /// Is called at the end of the run. It removes each kept file whose contents the run has written again, and reports
  /// the others.
  void finish();

 private:
  /// Whether the trainer has written or read the file that is at `path` now. Another process may have replaced it.
  bool owns(const std::filesystem::path& path) const;
  std::filesystem::path numbered(int64_t step) const;
  /// The most numbered checkpoints that will be on the disk at once, less those that are there now.
  int64_t count_new_numbered(int64_t total_steps) const;
  absl::StatusOr<ReplacementFile> reserve(const std::filesystem::path& path, int64_t files) const;
  absl::Status replace(const std::filesystem::path& path, const Trainer::Texts& settings);
  absl::Status clear_other_runs_best();
  void remove_numbered(int64_t step, const RunSettings& settings);

  Trainer& trainer_;
  const FitOptions& options_;
  /// Whether the file at FitOptions::best, if any, may be left where it is.
  bool best_is_settled_ = false;
  int64_t file_bytes_ = 0;
  int64_t header_bytes_ = 0;
  std::optional<ReplacementFile> held_disk_;
  HostMemory held_memory_;
  std::vector<KeptFile> kept_;
};

}  // namespace lazuli
