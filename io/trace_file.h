#pragma once

#include <absl/status/status.h>

#include <filesystem>

#include "lazuli/device/runtime/profile.h"

namespace lazuli {

/// Writes the profile's events as JSON in the Trace Event Format, which Perfetto opens.
absl::Status save_trace(const std::filesystem::path& path, const Profile& profile);

}  // namespace lazuli
