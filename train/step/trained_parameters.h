#pragma once

#include <string>
#include <vector>

#include "lazuli/train/optim/optimizer.h"
#include "lazuli/train/step/trainer_options.h"

namespace lazuli {

/// A parameter that a Trainer changes, with the settings that hold for it.
struct TrainedParameter {
  std::string name;
  double rate_factor = 1;
  double weight_decay = 0;
  double clamp = 0;
  /// Whether nobody has asked for that clamp. See Optimizer::default_clamp.
  bool has_default_clamp = false;
};

/// The parameters that choose_parameters trains, in the graph's order.
absl::StatusOr<std::vector<TrainedParameter>> trained_parameters(const Graph& graph, const Optimizer& optimizer,
                                                                 const TrainerOptions& options);

}  // namespace lazuli
