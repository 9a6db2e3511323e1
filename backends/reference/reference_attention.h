// The two attention kernels, one query at a time, straight from their definition in plugin.h.
#pragma once

#include "lazuli/device/runtime/backend.h"

namespace lazuli::reference {

void run_attention(const Kernel& kernel, const Launch& launch);
void run_attention_backward(const Kernel& kernel, const Launch& launch);

}  // namespace lazuli::reference
