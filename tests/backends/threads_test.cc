#include <sched.h>

#include <chrono>
#include <thread>

#include "lazuli/backends/cpu/runtime/thread_pool.h"
#include "lazuli/backends/cpu/runtime/workers.h"
#include "lazuli/base/platform/thread_count.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("an affinity of one CPU gives one thread, and one thread starts no workers") {
  cpu_set_t before;
  REQUIRE(sched_getaffinity(0, sizeof before, &before) == 0);
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
  const auto threads = [] { return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}); };
  const auto threads_before = threads();
  const Device device = must(open_device("cpu"));
  sched_setaffinity(0, sizeof before, &before);
  CHECK(device.description().ends_with(", 1 thread"));
  CHECK(threads() <= threads_before);
}

TEST_CASE("the quota is the tightest of the cgroup and its parents") {
  const Folder root;
  CHECK(platform::cgroup_cpu_quota(root.path()) == std::nullopt);
  root.write("proc/self/cgroup", "0::/pod/job\n");
  root.write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  CHECK(platform::cgroup_cpu_quota(root.path()) == std::nullopt);
  root.write("sys/fs/cgroup/cpu.max", "200000 100000\n");
  CHECK(platform::cgroup_cpu_quota(root.path()) == 2);
  root.write("sys/fs/cgroup/pod/cpu.max", "50000 100000\n");
  CHECK(platform::cgroup_cpu_quota(root.path()) == 1);

  root.write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "250000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  CHECK(platform::cgroup_cpu_quota(root.path()) == 3);
}

TEST_CASE("the pool runs each task once, whether its workers spin or sleep") {
  const auto pool = must(cpu::ThreadPool::create(5));
  std::vector<int> runs(5);
  for (int job = 0; job < 2000; ++job) {
    if (job % 200 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    pool->run(job % 5 + 1, [&](int task) { ++runs[task]; });
  }
  CHECK(runs == std::vector{2000, 1600, 1200, 800, 400});
}

TEST_CASE("workers that help each other visit each item once") {
  const auto pool = must(cpu::ThreadPool::create(4));
  cpu::Workers workers(*pool);
  for (const int items : {0, 1, 3, 50}) {
    std::vector<int> visits(items);
    workers.run_items(4, items, [&](cpu::Worker& /*worker*/, int64_t item) {
      if (item < 5) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      ++visits[item];
    });
    CHECK(visits == std::vector(items, 1));
  }
}

}  // namespace
}  // namespace lazuli::testing
