// Normalisation over the last axis. `scale` and `bias` have that axis alone.
#pragma once

#include <optional>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// (x - mean) / sqrt(variance + epsilon) * scale + bias.
TensorRef layer_norm(const Arg& x, const Arg& scale, const Arg& bias, double epsilon = 1e-5);

/// x / sqrt(mean(x²) + epsilon) * scale. As in PyTorch, epsilon is by default the machine epsilon of x's type, or of
/// f32 if that is narrow.
TensorRef rms_norm(const Arg& x, const Arg& scale, std::optional<double> epsilon = std::nullopt);

}  // namespace lazuli
