// Adding one parameter's update to a step's graph.
#pragma once

#include "lazuli/train/step/step_values.h"
#include "lazuli/train/step/trained_parameters.h"

namespace lazuli {

/// The magnitude from which a gradient of `dtype` could make the optimiser's rule overflow.
double gradient_limit(const Optimizer& optimizer, const TrainedParameter& parameter, DType dtype);

/// Applies the optimiser's rule in the graph of `gradient`, and has each run commit the new weight and state.
absl::Status add_update(const Optimizer& optimizer, const TrainedParameter& parameter, const TensorRef& gradient,
                        StepValues& values);

}  // namespace lazuli
