// A result that is larger than the caches, and that no kernel reads, is written with non-temporal stores, which bypass
// the caches. That saves fetching each of its lines first, and leaves the caches to the inputs.
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli::cpu {

/// The smallest batch at which the output of a batched kernel is written that way, or INT64_MAX if it never is.
int64_t min_streamed_batch(const Plan& plan, const Kernel& kernel);

}  // namespace lazuli::cpu
