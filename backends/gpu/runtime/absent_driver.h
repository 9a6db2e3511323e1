#pragma once

#include <memory>

#include "lazuli/backends/gpu/runtime/driver.h"

namespace lazuli::gpu {

/// For LZ_ABSENT_DEVICE. It takes allocations, uploads and compiling as done, and refuses to run or download anything.
std::unique_ptr<Driver> make_absent_driver(Traits traits);

}  // namespace lazuli::gpu
