#pragma once

#include <string>
#include <vector>

#include "lazuli/train/trainer.h"

namespace lazuli {

/// A parameter that a Trainer changes, with the settings that hold for it.
struct TrainedParameter {
  std::string name;
  double rate_factor = 1;
  double weight_decay = 0;
  double clamp = 0;
};

/// Those of choose_parameters, in the graph's order.
absl::StatusOr<std::vector<TrainedParameter>> trained_parameters(const Graph& graph, const Optimizer& optimizer,
                                                                 const TrainerOptions& options);

}  // namespace lazuli
