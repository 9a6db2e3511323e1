// The usual training loop.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lazuli/train/data/batches.h"
#include "lazuli/train/optim/schedule.h"
#include "lazuli/train/trainer.h"

namespace lazuli {

/// Where a run stands after a step.
struct Progress {
  int64_t step = 0;  ///< From 1.
  int64_t total_steps = 0;
  int64_t epoch = 0;  ///< From 1.
  double loss = 0;    ///< The objective of this step's batch, before its update.
  double rate = 0;
  /// Is set if validation followed this step.
  std::optional<double> validation_loss;
  /// The value of each of FitOptions::metrics, if validation followed this step.
  std::map<std::string, double> metrics;
  /// These two are computed from the average speed since this call of fit() made its first step.
  double samples_per_second = 0;
  double seconds_left = 0;
  /// The samples and the time since that step.
  int64_t samples = 0;
  double seconds = 0;
  /// From 1, in a recipe of several stages. Otherwise it is 0.
  int64_t stage = 0;
};

struct FitOptions {
  /// The last batch of an epoch may be shorter.
  int64_t batch = 128;
  /// The length of the run. Both are totals that include the trainer's earlier epochs on this data, or its earlier
  /// steps, so a second call trains further only if it raises them. If `steps` is set, `epochs` is ignored. To count
  /// epochs, a source that does not know its size is first read through once.
  int64_t epochs = 1;
  std::optional<int64_t> steps;
  /// Sets each step's rate from the optimiser's. Without one, the trainer's rate is left alone. After a run that has
  /// ended, it starts at this call's first step. docs/training.md says when a schedule goes on instead.
  std::optional<Schedule> schedule;

  /// As in BatchOptions. This seed is for the order alone.
  bool shuffle = true;
  uint64_t seed = 0;
  int64_t shuffle_buffer = BatchOptions().shuffle_buffer;
  int decode_threads = BatchOptions().decode_threads;

  /// The validation loss is the mean of the objective over this data, in inference mode. It is measured at the end, and
  /// after every `validate_every` steps or, if that is 0, after every epoch. If the last one is not finite, the run is
  /// saved and then fails.
  std::optional<Data> validation;
  int64_t validate_every = 0;
  /// Named tensors, such as an `accuracy`. Validation reports the mean of each one's elements, leaving out those of
  /// absent labels. A metric that mixes samples, other than by a final mean, is refused unless the data is one batch.
  std::vector<std::string> metrics;

  /// If this is not empty, a checkpoint is written there at the end, after every `checkpoint_every` steps unless that
  /// is 0, after `checkpoint_seconds`, and after the last good step of a run that fails. A run that has no room for its
  /// checkpoints does not start.
  std::filesystem::path checkpoint;
  int64_t checkpoint_every = 0;
  /// The last `keep` of those periodic checkpoints stay beside it, as NAME-STEP.safetensors.
  int64_t keep = 0;
  /// If not empty, a checkpoint is written here whenever the validation loss is the lowest so far.
  std::filesystem::path best;
  /// Goes on from `checkpoint` if it exists, to the same bits as an unbroken run where the device is repeatable.
  /// A difference in anything that decides the weights is an error that names it.
  bool resume = false;
  /// Lets a resumed run differ in all but the graph, the loss and the kind of optimiser. Other data is taken from its
  /// first epoch, and another order starts the current epoch again.
  bool allow_changes = false;

  /// Called after each step. It may set the next step's rate, but not bind inputs. An error, such as
  /// absl::CancelledError, saves the run and ends it.
  std::function<absl::Status(const Progress&)> on_step;
  /// Asked after each step, and after each batch of validation. If it says so, the run is cancelled and saved.
  std::function<bool()> should_stop;

  /// The most time between two checkpoints, unless writing them so often would take more than 1% of the run.
  double checkpoint_seconds = 120;
  /// Another run's file in the place of `checkpoint`, `best` or a numbered checkpoint is kept, as NAME-replaced or else
  /// NAME-replaced-2 and so on. This discards it instead.
  bool overwrite = false;
  /// Called at the end, for each file that has been kept so.
  std::function<void(const std::filesystem::path& place, const std::filesystem::path& kept_as)> on_kept;
};

/// `data` has each input of the loss. An index error names its row in arrays, or in a source's batch. Several ranks
/// pass the same data and options, and each takes its share of every batch. All call `on_step` and `should_stop`.
absl::Status fit(Trainer& trainer, const Data& data, const FitOptions& options = {});
inline absl::Status fit(Trainer& trainer, const Arrays& data, const FitOptions& options = {}) {
  return fit(trainer, Data(data), options);
}

}  // namespace lazuli
