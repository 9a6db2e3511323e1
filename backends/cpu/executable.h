#pragma once

#include <memory>

#include "lazuli/backends/cpu/runtime/thread_pool.h"
#include "lazuli/backends/cpu/simd/primitives.h"
#include "lazuli/backends/host/host_backend.h"

namespace lazuli::cpu {

/// Turns `plan` into a list of stages, with a routine for each kernel. It sets `shared` if that is null. The other
/// arguments have to outlive the result.
std::unique_ptr<HostExecutable> make_executable(const Plan& plan, const Primitives& simd, ThreadPool& pool,
                                                std::shared_ptr<SharedResources>& shared);

}  // namespace lazuli::cpu
