#include "lazuli/train/data/prefetcher.h"

#include <system_error>

#include "lazuli/base/status.h"

namespace lazuli {

absl::StatusOr<std::unique_ptr<Prefetcher>> Prefetcher::start(int threads) {
  std::unique_ptr<Prefetcher> prefetcher(new Prefetcher());
  try {
    while (prefetcher->threads() < threads) prefetcher->threads_.emplace_back(&Prefetcher::serve, prefetcher.get());
  } catch (const std::system_error& failure) {
    return error(absl::StatusCode::kResourceExhausted, "cannot start %d threads: %s", threads, failure.what());
  }
  return prefetcher;
}

Prefetcher::~Prefetcher() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Prefetcher::enqueue(Need need, std::weak_ptr<Job> job) {
  if (threads_.empty()) return;
  {
    const std::scoped_lock lock(mutex_);
    waiting_[static_cast<size_t>(need)].push_back(std::move(job));
  }
  wake_.notify_one();
}

void Prefetcher::serve() {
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
