// Optimisers as graph nodes, so that each is written once and runs, fused, on every back end.
#pragma once

#include <absl/status/status.h>

#include <vector>

#include "lazuli/graph/graph.h"
#include "lazuli/train/optimizer.h"

namespace lazuli {

/// "adamw" or "sgd".
const char* name_of(const Optimizer& optimizer);

absl::Status check_rate(double rate);
absl::Status check_settings(const Optimizer& optimizer);

/// Adds to the graph of `objective` the state and the updates that make one step of every trainable parameter.
void add_updates(const Optimizer& optimizer, const TensorRef& objective, const TensorRef& rate);

}  // namespace lazuli
