#pragma once

#include "lazuli/chess/features.h"

namespace lazuli::chess {

/// Features::fill for a FeatureSet that has been checked.
void fill_piece_square_features(const FeatureSet& set, std::span<const Position> positions, const Arrays& arrays);

}  // namespace lazuli::chess
