// What a run of fit() keeps in its checkpoints, and when it writes them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lazuli/train/fit.h"

namespace lazuli {

class RunRecord {
 public:
  /// Checks that the checkpoints can be written, and resumes from one if `options` asks for it. Both arguments have to
  /// outlive this. `validation_identity` is empty if there is no such data. It is collective.
  static absl::StatusOr<RunRecord> open(Trainer& trainer, const Data& data, const std::string& validation_identity,
                                        const FitOptions& options);

  /// Where the trainer left off in this data and order. In another order it is the start of that epoch, and in other
  /// data the very start.
  const Place& place() const { return place_; }
  /// How many samples of its epoch lie before that.
  int64_t samples_into_epoch() const { return samples_into_epoch_; }
  void advance(const Batch& batch);
  /// The samples of an epoch. They are counted once for a whole run.
  absl::StatusOr<int64_t> epoch_samples(const Data& data);

  absl::Status save_if_best(const Progress& progress);
  /// Writes the checkpoints that are due after a step.
  absl::Status save_due(const Progress& progress);
  /// Brings the trainer's notes up to date, and writes the main checkpoint, if there is one.
  absl::Status save(int64_t total_steps);
  /// The first half of that.
  void write_notes();

 private:
  RunRecord(Trainer& trainer, const FitOptions& options) : trainer_(&trainer), options_(&options) {}

  bool writes() const { return trainer_->options().group.rank() == 0; }
  absl::Status resume();
  absl::Status read_best_loss();
  absl::Status keep_other_run();
  absl::Status save_to(const std::filesystem::path& path);
  absl::Status save_numbered(int64_t step);

  Trainer* trainer_;
  const FitOptions* options_;
  Trainer::Texts settings_;
  /// What the place, the number of samples and the best loss each hold for.
  std::string order_key_;
  std::string data_key_;
  std::string validation_key_;
  /// Until the first save of a run from step 0, whatever is at the checkpoint's path is another run's.
  bool is_new_ = false;
  Place place_;
  int64_t samples_into_epoch_ = 0;
  std::optional<int64_t> samples_;
  std::optional<double> best_loss_;
};

}  // namespace lazuli
