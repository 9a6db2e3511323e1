#include "lazuli/train/data/prefetcher.h"

#include <system_error>

#include "lazuli/base/status.h"

namespace lazuli {

absl::StatusOr<std::unique_ptr<Workers>> Workers::start(int threads) {
  std::unique_ptr<Workers> workers(new Workers());
  try {
    while (workers->threads() < threads) workers->threads_.emplace_back(&Workers::serve, workers.get());
  } catch (const std::system_error& failure) {
    return error(absl::StatusCode::kResourceExhausted, "cannot start %d threads: %s", threads, failure.what());
  }
  return workers;
}

Workers::~Workers() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::enqueue(Need need, std::weak_ptr<Job> job) {
  if (threads_.empty()) return;
  {
    const std::scoped_lock lock(mutex_);
    waiting_[static_cast<size_t>(need)].push_back(std::move(job));
  }
  wake_.notify_one();
}

void Workers::serve() {
  auto& [soon, later] = waiting_;
  while (true) {
    std::unique_lock lock(mutex_);
    while (!stopping_ && soon.empty() && later.empty()) wake_.wait(lock);
    if (stopping_) return;
    auto& queue = soon.empty() ? later : soon;
    const std::shared_ptr<Job> job = queue.front().lock();
    queue.pop_front();
    lock.unlock();
    try {
      if (job != nullptr) job->finish();
    } catch (...) {  // NOLINT(bugprone-empty-catch): whoever needs the result does the work again, and meets it there.
    }
  }
}

}  // namespace lazuli
