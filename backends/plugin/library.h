// Finding and loading the shared libraries that hold back ends.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string_view>

#include "lazuli/device/plugin.h"

namespace lazuli::plugin {

/// The library's back end, checked against our version of plugin.h.
absl::StatusOr<const lz_backend*> load_library(const std::filesystem::path& path);

/// That of lazuli-NAME.so, one of our own.
absl::StatusOr<const lz_backend*> load_module(std::string_view name);

}  // namespace lazuli::plugin
