// Finding and loading the shared libraries that hold back ends.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string_view>

#include "lazuli/device/plugin.h"

namespace lazuli::plugin {

/// The library's back end, checked against our version of plugin.h. It stays loaded until the process ends, because a
/// driver may have left threads and exit handlers behind.
absl::StatusOr<const lz_backend*> load_library(const std::filesystem::path& path);

/// Loads lazuli-NAME.so, one of our own. It is looked for in $LAZULI_MODULE_PATH if that is set, and otherwise beside
/// the running program and in the build folder.
absl::StatusOr<const lz_backend*> load_module(std::string_view name);

}  // namespace lazuli::plugin
