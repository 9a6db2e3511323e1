// The two attention kernels. lz_attention in plugin.h says what they compute.
#pragma once

#include <optional>

#include "lazuli/device/kernel/kernel.h"

namespace lazuli {

/// The last axes of the domain [leading axes..., queries, keys, depth, width].
struct AttentionAxes {
  explicit AttentionAxes(const Kernel& kernel) : query(kernel.rank() - 4) {}

  int query;
  int key = query + 1;
  int depth = query + 2;
  int width = query + 3;
};

/// The tensors of one attention, each of them whole. The leading axes of the inputs broadcast to those of `y`.
struct AttentionOperands {
  Operand q;                    ///< [..., queries, depth]
  Operand k;                    ///< [..., keys, depth]
  Operand v;                    ///< [..., keys, width]
  std::optional<Operand> mask;  ///< It broadcasts to [..., queries, keys].
  Operand y;                    ///< [..., queries, width]
  Operand statistics;           ///< [..., queries, 2]
};

/// Gradients by the tensors of those names. All four have the leading axes of `y`.
struct AttentionGradients {
  Operand y;
  Operand q;
  Operand k;
  Operand v;
};

struct AttentionSettings {
  bool causal = false;
  /// It is above 0. The default is 1 / √depth.
  std::optional<double> scale;
  AttentionRule rule = AttentionRule::kHidesKeys;
};

/// The shape of the statistics that go with the result `y`.
Shape attention_statistics_shape(const Shape& y);

/// The kernel that writes `y` and `statistics`.
Kernel make_attention(const AttentionOperands& tensors, const AttentionSettings& settings);
/// The kernel that writes the gradients by q, k and v, given that by `y`.
Kernel make_attention_backward(const AttentionOperands& tensors, const AttentionGradients& gradients,
                               const AttentionSettings& settings);

}  // namespace lazuli
