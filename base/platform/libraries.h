// Finding and loading shared libraries.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lazuli::platform {

inline constexpr const char* kLibraryExtension = ".so";
/// Separates the folders of a search path in an environment variable.
inline constexpr char kPathSeparator = ':';

/// Loads a library for the rest of the process. A name without a folder is looked for where the system keeps its
/// libraries. After a failure the result is null, and `reason` says why.
void* open_library(const std::filesystem::path& library, std::string& reason);
/// The address of a symbol in an open library, or null if it has none of that name.
void* find_symbol(void* library, const char* name);

/// The folder of the running program, and then those in which the dynamic linker looks for its libraries.
std::vector<std::string> library_folders();

}  // namespace lazuli::platform
