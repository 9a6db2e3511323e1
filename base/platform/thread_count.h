// How many threads this process can really use.
#pragma once

#include <filesystem>
#include <optional>

namespace lazuli::platform {

inline constexpr int kMaxThreads = 1024;

/// The number of processors in the calling thread's affinity mask. It is capped at an equal share, among `processes`,
/// of the machine and of the cgroup's quota.
int default_thread_count(int processes = 1);

/// The tightest CPU quota of this process's cgroup and its ancestors, rounded up to whole processors. The cgroup's
/// files are looked for under `root`.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root);

/// It differs in the child of a fork, which has none of its parent's other threads.
int process_id();

}  // namespace lazuli::platform
