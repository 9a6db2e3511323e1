// How many threads this process can really use.
#pragma once

#include <filesystem>
#include <optional>

namespace lazuli::cpu {

/// The processors in the calling thread's affinity mask, or the cgroup's quota if that is less.
int default_thread_count();

/// The tightest CPU quota, rounded up, of this process's cgroup and those above it, by the files under `root`.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root);

}  // namespace lazuli::cpu
