// Lazuli's optional parts, and plug-ins, are shared libraries that are loaded on demand.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string_view>

namespace lazuli {

/// Finds our own module lazuli-NAME.so. It is looked for in $LAZULI_MODULE_PATH if that is set. Otherwise it is looked
/// for beside the running program, and then on the program's run path, to which lazuli::lazuli adds the modules'
/// folder.
absl::StatusOr<std::filesystem::path> find_module(std::string_view name);

/// The address of `symbol` in a library, or null if it has none. The library stays loaded until the process ends,
/// because it may have left threads and exit handlers behind.
absl::StatusOr<void*> load_symbol(const std::filesystem::path& library, const char* symbol);

}  // namespace lazuli
