#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "lazuli/base/platform/thread_count.h"

namespace lazuli::cpu {

/// Runs numbered tasks on the calling thread and `size() - 1` workers, which spin briefly between jobs and then sleep.
class ThreadPool {
 public:
  static absl::StatusOr<std::unique_ptr<ThreadPool>> create(int threads);
  virtual ~ThreadPool();

  int size() const { return static_cast<int>(workers_.size()) + 1; }

  /// Calls task(0) to task(count - 1), for a count up to size(), and returns when all have finished, so it is a
  /// barrier. The caller runs a task itself if its worker is late, and all of them while another thread is using the
  /// pool. So the tasks may run one after another, and none may wait for another.
  virtual void run(int count, absl::FunctionRef<void(int)> task);

 protected:
  /// It starts no threads. A pool that times its tasks one by one derives from this.
  explicit ThreadPool(int threads) : workers_(threads - 1) {}

 private:
  enum class State : uint8_t { kIdle, kPending, kRunning };

  /// A job's whole handshake with a worker is in the first cache line, which so travels once to it and once back.
  struct alignas(128) Worker {
    /// Whoever changes it from kPending to kRunning runs the worker's task.
    std::atomic<State> state = State::kIdle;
    std::atomic<bool> sleeping = false;
    std::atomic<bool> stopping = false;
    std::optional<absl::FunctionRef<void(int)>> task;
    std::mutex mutex;
    std::condition_variable wake;
    std::thread thread;
  };

  /// The loop of the thread that runs task `index`.
  void serve(int index);
  /// Runs task `index` unless another thread has taken it.
  static void try_task(Worker& worker, int index);
  void wake(Worker& worker) const;
  /// In the child of a fork the workers are gone, and the caller runs all tasks.
  bool has_lost_workers() const { return platform::process_id() != process_; }

  /// Worker i runs task i + 1, since the caller runs task 0.
  std::vector<Worker> workers_;
  int process_ = platform::process_id();
  std::mutex in_use_;
};

}  // namespace lazuli::cpu
