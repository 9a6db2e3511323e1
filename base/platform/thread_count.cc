#include "lazuli/base/platform/thread_count.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>

namespace lazuli::platform {
namespace {

/// Cgroups version 2 has the quota and its period in cpu.max, with "max" for no quota. Version 1 has a file for each,
/// with -1 for no quota.
std::optional<int> quota_in(const std::filesystem::path& folder) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min(std::ceil(quota / period), 1e6));
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root) {
  std::optional<int> tightest;

  // Each line is ID:CONTROLLERS:PATH. In version 2 the list of controllers is empty.
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, path)) {
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos) continue;

    const std::filesystem::path mount = root / "sys/fs/cgroup" / controllers;
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      if (const std::optional<int> quota = quota_in(mount / group))
        tightest = std::min(*quota, tightest.value_or(*quota));
      if (group.empty()) break;
    }
  }
  return tightest;
}

int default_thread_count(int processes) {
  const auto machine = static_cast<int>(std::thread::hardware_concurrency());
  cpu_set_t allowed;
  const int processors = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : machine;

  const int shared = std::min(machine, cgroup_cpu_quota("/").value_or(machine));
  return std::clamp(std::min(processors, shared / processes), 1, kMaxThreads);
}

int process_id() { return getpid(); }

}  // namespace lazuli::platform
