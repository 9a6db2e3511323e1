// Which kernels may stand in a chain, as lz_kernel::chain describes it. A group of a GPU's threads takes a few slices
// through the whole chain, so a kernel qualifies only if a slice is little work. Otherwise a small batch would leave
// most of the device idle.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// Whether `kernel` may stand in a chain that cuts each sample into this many slices.
bool fits_chain(const Kernel& kernel, const Plan& plan, int64_t slices);

/// The slices of a chain that `kernel` begins, or 0 if it fits none.
int64_t choose_slices(const Kernel& kernel, const Plan& plan);

/// A kernel of a wave, and the slices of its chain, or 0.
struct ChainLink {
  Kernel* kernel;
  int64_t slices;
};

/// Joins the kernels that have the same slices and share a batched tensor, and keeps their order. A kernel that joins
/// no other is a list of its own.
std::vector<std::vector<ChainLink>> join_into_chains(std::span<const ChainLink> wave, const Plan& plan);

}  // namespace lazuli
