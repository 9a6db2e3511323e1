#pragma once

#include "lazuli/train/fit.h"

namespace lazuli {

/// All that decides the weights of a run of fit(), beside the graph and the kind of optimiser, in words for the message
/// that says what differs. It checks `data` against the trainer's inputs.
absl::StatusOr<Trainer::Texts> run_settings(const Trainer& trainer, const Data& data, const FitOptions& options);

}  // namespace lazuli
