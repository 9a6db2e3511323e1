// fit() as one stage of a longer run.
#pragma once

#include <map>
#include <string>

#include "lazuli/train/fit.h"

namespace lazuli {

struct StageContext {
  /// Whether an earlier stage has just ended. The schedule then starts afresh, even if that one had the same.
  bool is_new = false;
  /// Checkpoints hold these, and resuming compares them, beside the settings of the run.
  Trainer::Texts settings;
  /// Values for frozen scalar parameters. They are set after any resuming, and count among the settings. Validation
  /// losses are comparable only if they are the same.
  std::map<std::string, double> constants;
  /// Whether there are other stages, one of which may have written the best checkpoint by other terms.
  bool has_other_stages = false;
};

absl::Status fit_stage(Trainer& trainer, const Data& data, const FitOptions& options, const StageContext& stage);

/// Makes the checks of fit() that need no trainer.
absl::Status check_fit_options(const FitOptions& options);

}  // namespace lazuli
