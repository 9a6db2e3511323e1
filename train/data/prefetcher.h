// Threads that compute results before they are needed. Whoever needs a result that is not ready computes it, so the
// threads change nothing but the time.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

namespace lazuli {

class Job {
 public:
  virtual ~Job() = default;
  /// Does the work, unless it is done. If another thread is doing it, this waits.
  virtual void finish() = 0;
};

template <typename Result>
class JobFor final : public Job {
 public:
  explicit JobFor(std::function<Result()> work) : work_(std::move(work)) {}

  void finish() override {
    const std::scoped_lock lock(mutex_);
    if (result_) return;
    result_ = work_();
    work_ = nullptr;
  }
  const Result& result() {
    finish();
    return *result_;
  }

 private:
  std::mutex mutex_;
  std::function<Result()> work_;
  std::optional<Result> result_;
};

class Prefetcher {
 public:
  enum class Need : uint8_t { kSoon, kLater };

  static absl::StatusOr<std::unique_ptr<Prefetcher>> start(int threads);
  /// Waits for the jobs that have begun.
  ~Prefetcher();

  int threads() const { return static_cast<int>(threads_.size()); }

  /// Queues a job. All jobs that are needed soon begin before those that are needed later, and otherwise they begin in
  /// the order of these calls. A job is dropped if the pointer that this returns has been released by then.
  template <typename Result>
  std::shared_ptr<JobFor<Result>> add(Need need, std::function<Result()> work) {
    auto job = std::make_shared<JobFor<Result>>(std::move(work));
    enqueue(need, job);
    return job;
  }

 private:
  Prefetcher() = default;

  void enqueue(Need need, std::weak_ptr<Job> job);
  void serve();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::array<std::deque<std::weak_ptr<Job>>, 2> waiting_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace lazuli
