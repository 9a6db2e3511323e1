// What a run of fit() keeps in its checkpoints, and when it writes them.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lazuli/train/checkpoint_files.h"
#include "lazuli/train/fit_stage.h"

namespace lazuli {

class RunRecord {
 public:
  /// Checks that the checkpoints can be written, and resumes from one if `options` asks for it. Both arguments have to
  /// outlive this. `validation_identity` is empty if there is no such data. It is collective.
  static absl::StatusOr<RunRecord> open(Trainer& trainer, const Data& data, const std::string& validation_identity,
                                        const FitOptions& options, const StageContext& stage);

  /// Where the trainer has left off. If the order of the data has changed, it is the start of that epoch, and if the
  /// data itself has, it is the very start.
  const Place& place() const { return place_; }
  /// How many samples of its epoch lie before that.
  int64_t samples_into_epoch() const { return samples_into_epoch_; }
  void advance(const Batch& batch);
  /// The samples of an epoch. They are counted once for a whole run.
  absl::StatusOr<int64_t> epoch_samples(const Data& data);

  /// The number of steps after which the schedule and a source's progress start.
  int64_t schedule_start() const { return schedule_start_; }
  /// The last step, if this goes on with a run whose epochs differ in size. Counting again could give another.
  std::optional<int64_t> planned_end() const { return planned_end_; }

  /// Is called before the remaining steps. It fails if their results could not be saved.
  absl::Status prepare(int64_t total_steps);
  absl::Status save_if_best(const Progress& progress);
  /// Writes the checkpoints that are due after a step.
  absl::Status save_due(const Progress& progress);
  /// Brings the trainer's notes up to date, and writes the main checkpoint, if there is one.
  absl::Status save();
  /// Only brings the trainer's notes up to date.
  void write_notes();
  /// Saves the steps that no checkpoint has yet, and returns `failure` with a sentence on where they are.
  absl::Status save_after(const absl::Status& failure);
  /// Is called once, at the end of the run.
  void finish();

 private:
  using Clock = std::chrono::steady_clock;

  RunRecord(Trainer& trainer, const FitOptions& options) : trainer_(&trainer), options_(&options) {}

  absl::Status resume();
  absl::Status read_best_loss(bool may_be_by_other_terms);
  absl::Status note_end_of_release_1();
  int64_t find_schedule_start() const;
  bool is_time_to_save() const;

  Trainer* trainer_;
  const FitOptions* options_;
  RunSettings settings_;
  /// The same settings, as checkpoints hold them.
  Trainer::Texts stored_settings_;
  /// Hashes of what the notes are valid for: the place for an order of the data, the number of samples for the data,
  /// and the best loss for the validation data.
  std::string order_key_;
  std::string data_key_;
  std::string validation_key_;
  /// The same for the start of the schedule, and for the run's last step.
  std::string schedule_key_;
  std::string length_key_;
  bool is_resumed_ = false;
  /// If not, the checkpoint of a run that has stopped is the same as that of a run that was meant to end there.
  bool end_matters_ = false;
  int64_t schedule_start_ = 0;
  std::optional<int64_t> planned_end_;
  /// Is set once there are steps to make.
  std::optional<int64_t> total_steps_;
  /// Null on the ranks that write nothing.
  std::unique_ptr<CheckpointFiles> files_;
  /// These describe the last save, or the start of the run if there has been none.
  bool has_saved_ = false;
  int64_t saved_steps_ = 0;
  Clock::time_point saved_at_;
  std::chrono::duration<double> saving_time_{0};
  Place place_;
  int64_t samples_into_epoch_ = 0;
  std::optional<int64_t> samples_;
  std::optional<double> best_loss_;
};

}  // namespace lazuli
