#include "lazuli/tests/cuda/fake/block.h"

#include <ucontext.h>

#include <array>
#include <vector>

#include "lazuli/tests/cuda/fake/machine.h"

namespace lazuli::fake {
namespace {

constexpr const char* kBarrierRule = "all threads of a block reach each barrier";

struct Fiber {
  ucontext_t context;
  std::array<std::byte, 1 << 16> stack;
};

ucontext_t scheduler;
/// What runs now. The fiber is null for a thread that runs without one.
const absl::FunctionRef<void(unsigned)>* running_body = nullptr;
unsigned running_thread = 0;
Fiber* running_fiber = nullptr;
bool has_stopped_at_barrier = false;

/// Runs the thread up to its next barrier, and says whether there was one.
bool resume(Fiber& fiber) {
  running_fiber = &fiber;
  has_stopped_at_barrier = false;
  swapcontext(&scheduler, &fiber.context);
  running_fiber = nullptr;
  return has_stopped_at_barrier;
}

bool start(Fiber& fiber, unsigned thread) {
  getcontext(&fiber.context);
  fiber.context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
  fiber.context.uc_link = &scheduler;
  makecontext(&fiber.context, [] { (*running_body)(running_thread); }, 0);
  running_thread = thread;
  return resume(fiber);
}

}  // namespace

void run_block(unsigned threads, absl::FunctionRef<void(unsigned thread)> body) {
  static std::vector<Fiber> fibers;
  if (fibers.size() < threads) fibers.resize(threads);
  running_body = &body;
  bool waits = start(fibers[0], 0);
  for (unsigned thread = 1; thread < threads; ++thread) {
    // Switching is slow, and needless where the first thread met no barrier.
    waits ? require(start(fibers[thread], thread), kBarrierRule) : body(thread);
  }
  while (waits) {
    waits = resume(fibers[0]);
    for (unsigned thread = 1; thread < threads; ++thread) require(resume(fibers[thread]) == waits, kBarrierRule);
  }
  running_body = nullptr;
}

void barrier() {
  require(running_fiber != nullptr, kBarrierRule);
  has_stopped_at_barrier = true;
  swapcontext(&running_fiber->context, &scheduler);
}

}  // namespace lazuli::fake
