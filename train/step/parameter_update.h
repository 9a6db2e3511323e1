// Adding the parameters' updates to a step's graph.
#pragma once

#include "lazuli/train/step/step_values.h"
#include "lazuli/train/step/trained_parameters.h"
#include "lazuli/train/step/weight_limits.h"

namespace lazuli {

/// The magnitude from which a gradient of `dtype` could make the optimiser's rule overflow.
double gradient_limit(const Optimizer& optimizer, const TrainedParameter& parameter, DType dtype);

struct BatchGradient {
  TensorRef values;
  /// For a table under a lazy optimiser, [rows, 1]: how many indices name each row. Otherwise it is not valid.
  TensorRef entries;
};

/// Applies the optimiser's rule and all limits in the graph of the `gradients`, of which there is one for each of
/// `trained`, and has each run commit the new weights and state.
absl::Status add_updates(const Optimizer& optimizer, const std::vector<TrainedParameter>& trained,
                         const std::vector<BatchGradient>& gradients, const std::vector<WeightLimit>& limits,
                         StepValues& values);

}  // namespace lazuli
