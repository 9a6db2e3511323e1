#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "lazuli/backends/gpu/runtime/driver.h"

namespace lazuli::gpu {

/// Driver::build, through a cache in `folder` that any number of processes may share. An empty path means no cache. A
/// file that is damaged or cannot be written only costs time.
absl::StatusOr<std::unique_ptr<Library>> build_cached(Driver& driver, const std::string& source,
                                                      const std::filesystem::path& folder);

}  // namespace lazuli::gpu
