// Adding one parameter's update to a step's graph.
#pragma once

#include "lazuli/train/step/step_values.h"
#include "lazuli/train/step/trained_parameters.h"

namespace lazuli {

/// The magnitude from which a gradient of `dtype` could make the optimiser's rule overflow.
double gradient_limit(const Optimizer& optimizer, const TrainedParameter& parameter, DType dtype);

/// Has the graph of `gradient` commit the weight and the state that the optimiser's rule makes of it.
absl::Status add_update(const Optimizer& optimizer, const TrainedParameter& parameter, const TensorRef& gradient,
                        StepValues& values);

}  // namespace lazuli
