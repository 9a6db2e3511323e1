#pragma once

#include <memory>

#include "lazuli/backends/cpu/runtime/thread_pool.h"
#include "lazuli/backends/cpu/simd/primitives.h"
#include "lazuli/backends/host/host_backend.h"

namespace lazuli::cpu {

/// The arguments outlive the result.
std::unique_ptr<HostExecutable> make_executable(const Plan& plan, const Primitives& simd, ThreadPool& pool);

}  // namespace lazuli::cpu
