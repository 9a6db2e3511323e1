// The convolution and attention kernels in f32, written from plugin.h alone. They take the routes that a library would:
// the convolution addresses its input as a tensor, and attention uses an online softmax and its saved statistics.
#pragma once

#include "lazuli/device/plugin.h"

void run_convolution(const lz_kernel& kernel, const lz_launch& launch);
void run_attention(const lz_kernel& kernel, const lz_launch& launch);
