// Which parameters a Trainer changes, and why.
#pragma once

#include <string>
#include <vector>

#include "lazuli/train/trainer.h"

namespace lazuli {

/// All lists of names are in the graph's order.
struct ParameterChoice {
  std::vector<std::string> trained;
  /// For each of TrainerOptions::settings, the parameters that it applies to.
  std::vector<std::vector<std::string>> matches;
  /// Those that an importer could not tell from constants, that the loss depends on, and that no setting has frozen or
  /// unfrozen. They are not trained.
  std::vector<std::string> doubtful;
};

/// What a Trainer with these options does. It is an error if a pattern matches no parameter, or if one that unfreezes
/// matches none that could be trained.
absl::StatusOr<ParameterChoice> choose_parameters(const Graph& graph, const TrainerOptions& options);

}  // namespace lazuli
