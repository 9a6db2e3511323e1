// How many threads this process can really use.
#pragma once

#include <filesystem>
#include <optional>

namespace lazuli {

inline constexpr int kMaxThreads = 1024;

/// The processors in the calling thread's affinity mask, but no more than its part of the machine or the cgroup's
/// quota, which this many processes share.
int default_thread_count(int processes = 1);

/// The tightest CPU quota, rounded up, of this process's cgroup and those above it, by the files under `root`.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root);

}  // namespace lazuli
