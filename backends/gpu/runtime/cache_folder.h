// The files of the kernel cache. Any number of processes may use one folder at once, and any may be killed at any time.
//
// An entry is called DIGEST.BACKEND, with a digest of 32 hexadecimal digits. Files of other names are never touched,
// since the folder may be one of the user's. No function here can fail: what goes wrong costs a compilation at most.
#pragma once

#include <filesystem>
#include <string>

namespace lazuli::gpu {

/// Writes the entry whole or not at all, and then trims its folder.
void add_to_cache(const std::filesystem::path& entry, const std::string& contents);

/// Makes the entry the most recently used, and so the last to be removed.
void mark_as_used(const std::filesystem::path& entry);

/// Removes the temporary files of writers that have died, and the least recently used entries beyond the cache's
/// bounds. A process that is reading one of them still gets all of it.
void trim_cache(const std::filesystem::path& folder);

}  // namespace lazuli::gpu
