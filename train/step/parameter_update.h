// Adding one parameter's update to a step's graph.
#pragma once

#include "lazuli/train/step/step_values.h"
#include "lazuli/train/step/trained_parameters.h"

namespace lazuli {

/// The magnitude from which a gradient of `dtype` could make the optimiser's rule overflow.
double gradient_limit(const Optimizer& optimizer, const TrainedParameter& parameter, DType dtype);

struct BatchGradient {
  TensorRef values;
  /// For a table under a lazy optimiser, [rows, 1]: how many indices name each row. Otherwise it is not valid.
  TensorRef entries;
};

/// Applies the optimiser's rule in the graph of `gradient`, and has each run commit the new weight and state.
absl::Status add_update(const Optimizer& optimizer, const TrainedParameter& parameter, const BatchGradient& gradient,
                        StepValues& values);

}  // namespace lazuli
