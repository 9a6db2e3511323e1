// The loss with which Stockfish's networks are trained.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// Each is a number or a scalar tensor. A frozen parameter lets the stages of a recipe change it.
struct WinRateConstants {
  Arg prediction_offset = 270;
  Arg prediction_scale = 340;
  Arg score_offset = 270;
  Arg score_scale = 380;
  Arg power = 2.5;
  Arg asymmetry = 0;
};

/// Compares a predicted score with a search's `score` and a game's `result`, as expected points:
///
///   W(x, offset, scale) = (1 + sigmoid((x - offset) / scale) - sigmoid((-x - offset) / scale)) / 2
///   q = W(prediction, prediction_offset, prediction_scale)
///   t = (1 - wdl) * W(score, score_offset, score_scale) + wdl * result
///   loss = |q - t|^power, times 1 + asymmetry where q > t
///
/// A mate's score, from 31755 up, first becomes 4000 * (1 + 0.85^(32000 - score)), and likewise for a negative one.
/// The other inputs are scalars, or have the shape of `prediction`.
TensorRef win_rate_loss(const Arg& prediction, const Arg& score, const Arg& result, const Arg& wdl,
                        const WinRateConstants& constants = {});

}  // namespace lazuli
