// A result that is larger than the caches, and that no kernel reads, is written past them. That saves fetching each of
// its lines first, and leaves the caches to the inputs.
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli::cpu {

/// The least batch at which a batched kernel's only output is written so, or INT64_MAX.
int64_t least_streamed_batch(const Plan& plan, const Kernel& kernel);

}  // namespace lazuli::cpu
