// A block's threads, as fibers that take turns between barriers and shuffles.
#pragma once

#include <absl/functional/function_ref.h>

#include <cstdint>

namespace lazuli::fake {

void run_block(unsigned threads, absl::FunctionRef<void(unsigned thread)> body);

/// Every thread of the block must call it equally often.
void barrier();

/// Gives `bits` to the thread of the warp whose number differs by `lane_mask`, and returns that thread's. It waits for
/// the whole warp, and for no other.
uint64_t shuffle(uint64_t bits, unsigned lane_mask);

}  // namespace lazuli::fake
