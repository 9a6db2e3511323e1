// The optimisers by the names that --optimizer and recipes take.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lazuli/train/optim/optimizer.h"

namespace lazuli {

/// What is not given is the optimiser's default.
struct OptimizerChoice {
  std::string name = "adamw";
  std::optional<double> rate;
  std::optional<double> weight_decay;
  std::optional<double> clamp;
  std::optional<double> beta1;
  std::optional<double> beta2;
  std::optional<double> epsilon;
  std::optional<double> momentum;
};

std::vector<std::string> optimizer_names();
/// The name is one of those.
Optimizer optimizer_from(const OptimizerChoice& choice);

}  // namespace lazuli
