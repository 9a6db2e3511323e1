// Finding out before the first step that a run would learn nothing.
#pragma once

#include "lazuli/train/trainer.h"

namespace lazuli {

/// Refuses three kinds of network, by the weights that `trainer` has now:
/// - The loss depends on no trained parameter, and no setting has asked for that.
/// - A layer whose weights are all 0 reads nothing but other such layers. Their units then get the same gradient,
///   usually 0, and stay alike for ever. One such layer alone can learn, as in a linear model or a residual branch.
/// - Weights of 0 reach the loss only through a rectifier, whose derivative is 0 there.
absl::Status check_can_learn(const Trainer& trainer);

}  // namespace lazuli
