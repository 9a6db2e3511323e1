// What the fusion passes share: making one kernel of several, and whether the result is allowed.
#pragma once

#include <span>

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

inline bool same_domain(const Kernel& a, const Kernel& b) { return a.batched == b.batched && a.extents == b.extents; }

/// The number of instructions that count against Limits::instructions.
int instruction_count(const Kernel& kernel);

bool within_limits(const Kernel& kernel, const Limits& limits);
/// Whether neither would slow the other down, if they were one kernel.
bool run_at_one_speed(const Kernel& a, const Kernel& b, const Limits& limits);

/// One kernel with the outputs of all `parts`, which share a domain and stand in order. A part that reads another's
/// output must do so through the view that wrote it, and is handed the value. The first part may be a matmul or a
/// convolution, and the last a reduce kernel.
Kernel merge(std::span<const Kernel* const> parts);

}  // namespace lazuli
