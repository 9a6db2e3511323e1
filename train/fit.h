// The usual training loop, over a data set in memory.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lazuli/train/trainer.h"

namespace lazuli {

/// Where a run stands after a step.
struct Progress {
  int64_t step = 0;  ///< From 1.
  int64_t total_steps = 0;
  int64_t epoch = 0;  ///< From 1.
  double loss = 0;    ///< The objective of this step's batch, before its update.
  double rate = 0;
  /// After the last step of an epoch or of the run, if there is validation data.
  std::optional<double> validation_loss;
  /// With it, each of FitOptions::metrics.
  std::map<std::string, double> metrics;
  /// These two are averages since fit() began.
  double samples_per_second = 0;
  double seconds_left = 0;
};

struct FitOptions {
  /// The last batch of an epoch may be shorter.
  int64_t batch = 128;
  /// The length of the run, counting the steps that the trainer has behind it. `steps` takes the place of `epochs`.
  int64_t epochs = 1;
  std::optional<int64_t> steps;
  /// Each epoch's order depends on the seed and the epoch's number alone. Unshuffled, it is the data's.
  bool shuffle = true;
  uint64_t seed = 0;
  /// Its loss is the objective, in inference mode, of each batch of `batch` samples, averaged by their sizes.
  std::optional<Arrays> validation;
  /// Named tensors, such as an `accuracy`. Validation reports the mean of each one's elements. One that mixes
  /// samples, other than by a last `mean`, is refused unless the data is one batch.
  std::vector<std::string> metrics;
  /// If not empty, written at the end and after every `checkpoint_every` steps, unless that is 0.
  std::filesystem::path checkpoint;
  int64_t checkpoint_every = 0;
  /// Goes on from `checkpoint` if it exists, to the same bits as an unbroken run where the device is repeatable.
  bool resume = false;
  /// Called after each step. It may set the next step's rate, but not bind inputs. An error ends the run.
  std::function<absl::Status(const Progress&)> on_step;
};

/// `data` has an array for each input of the loss. An index error names its row there.
absl::Status fit(Trainer& trainer, const Arrays& data, const FitOptions& options = {});

}  // namespace lazuli
