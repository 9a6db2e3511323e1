// Which parameters a Trainer changes, and why.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "lazuli/graph/graph.h"
#include "lazuli/train/step/trainer_options.h"

namespace lazuli {

/// All lists of names are in the graph's order.
struct ParameterChoice {
  std::vector<std::string> trained;
  /// For each of TrainerOptions::settings, the parameters that it applies to. A clamp on a sum has none.
  std::vector<std::vector<std::string>> matches;
  /// The parameters that an importer could not tell from constants, that the loss depends on, and that no setting has
  /// frozen or unfrozen. They are not trained.
  std::vector<std::string> doubtful;
};

/// Works out what a Trainer with these options would train. It is an error if a pattern matches no parameter, or if a
/// pattern that unfreezes matches none that could be trained.
absl::StatusOr<ParameterChoice> choose_parameters(const Graph& graph, const TrainerOptions& options);

}  // namespace lazuli
