#include "lazuli/backends/cpu/runtime/thread_pool.h"

#include <chrono>
#include <new>
#include <span>
#include <system_error>
#include <tuple>

#include "lazuli/backends/cpu/runtime/float_mode.h"
#include "lazuli/base/status.h"

namespace lazuli::cpu {
namespace {

using Clock = std::chrono::steady_clock;

/// How long an idle worker spins before it sleeps. It is enough to bridge the serial part of a training loop.
constexpr auto kSpinTime = std::chrono::microseconds(200);

/// Polls `done` for a moment, then offers the core to other threads, which matters when they outnumber the cores.
/// Returns whether `done` came true.
template <typename Condition>
bool poll(Condition done) {
  for (int i = 0; i < 2000; ++i) {
    if (done()) return true;
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

absl::StatusOr<std::unique_ptr<ThreadPool>> ThreadPool::create(int threads) {
  std::unique_ptr<ThreadPool> pool(new ThreadPool(threads));
  try {
    for (int index = 1; index < threads; ++index) {
      pool->workers_[index - 1].thread = std::thread(&ThreadPool::serve, pool.get(), index);
    }
  } catch (const std::system_error& failure) {
    return error(absl::StatusCode::kResourceExhausted, "cannot start %d threads: %s", threads, failure.what());
  }
  return pool;
}

ThreadPool::~ThreadPool() {
  if (has_lost_workers()) {
    // Destroying their threads and condition variables would wait for them for ever.
    std::ignore = new (std::nothrow) std::vector<Worker>(std::move(workers_));
    return;
  }

  for (Worker& worker : workers_) {
    worker.stopping = true;
    wake(worker);
    if (worker.thread.joinable()) worker.thread.join();
  }
}

void ThreadPool::run(int count, absl::FunctionRef<void(int)> task) {
  std::unique_lock lock(in_use_, std::defer_lock);
  if (count <= 1 || !lock.try_lock()) {
    for (int index = 0; index < count; ++index) task(index);
    return;
  }

  const std::span<Worker> helpers = std::span(workers_).first(count - 1);
  for (Worker& worker : helpers) {
    worker.task.emplace(task);
    worker.state = State::kPending;
    wake(worker);
  }

  task(0);
  for (int index = 1; index < count; ++index) try_task(helpers[index - 1], index);
  for (const Worker& worker : helpers) {
    while (!poll([&] { return worker.state == State::kIdle; })) {
    }
  }
}

void ThreadPool::try_task(Worker& worker, int index) {
  State expected = State::kPending;
  if (worker.state != expected || !worker.state.compare_exchange_strong(expected, State::kRunning)) return;
  (*worker.task)(index);
  worker.state.store(State::kIdle, std::memory_order_release);
}

void ThreadPool::wake(Worker& worker) const {
  if (!worker.sleeping || has_lost_workers()) return;
  const std::scoped_lock lock(worker.mutex);
  worker.wake.notify_one();
}

void ThreadPool::serve(int index) {
  const KernelFloatMode mode;
  Worker& worker = workers_[index - 1];
  const auto is_needed = [&] { return worker.state == State::kPending || worker.stopping; };
  while (!worker.stopping) {
    const Clock::time_point end_of_spinning = Clock::now() + kSpinTime;
    while (!poll(is_needed)) {
      if (Clock::now() < end_of_spinning) continue;

      // The flag is set before the last look, so that wake() either sees it or has already been seen.
      std::unique_lock lock(worker.mutex);
      worker.sleeping = true;
      if (!is_needed()) worker.wake.wait(lock);
      worker.sleeping = false;
      break;
    }
    try_task(worker, index);
  }
}

}  // namespace lazuli::cpu
