// A block's threads, as fibers that take turns between barriers.
#pragma once

#include <absl/functional/function_ref.h>

namespace lazuli::fake {

void run_block(unsigned threads, absl::FunctionRef<void(unsigned thread)> body);

/// Every thread of the block must call it equally often.
void barrier();

}  // namespace lazuli::fake
