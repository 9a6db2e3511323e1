// Shared libraries that are loaded on demand.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string_view>

namespace lazuli {

/// Where lazuli-NAME.so, one of our own, is. It is looked for in $LAZULI_MODULE_PATH if that is set, and otherwise
/// beside the running program and then with its libraries, among whose folders lazuli::lazuli puts that of the modules.
absl::StatusOr<std::filesystem::path> find_module(std::string_view name);

/// The address of `symbol` in a library, or null if it has none. The library stays loaded until the process ends,
/// because it may have left threads and exit handlers behind.
absl::StatusOr<void*> load_symbol(const std::filesystem::path& library, const char* symbol);

}  // namespace lazuli
