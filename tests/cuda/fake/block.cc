// One warp after another runs up to the next barrier, through any shuffles before it. So a warp that reads what a later
// one has yet to write gets a wrong value, as it may on a card. The order of the warps is reversed after each barrier.
#include "lazuli/tests/cuda/fake/block.h"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <deque>

#include "lazuli/tests/cuda/fake/machine.h"

namespace lazuli::fake {
namespace {

constexpr unsigned kWarpSize = 32;

enum class Stop : uint8_t { kEnd, kBarrier, kShuffle };

struct Fiber {
  /// Unlike swapcontext, _setjmp makes no system call.
  std::jmp_buf continuation;
  Stop stop = Stop::kEnd;
  uint64_t offered = 0;
  uint64_t received = 0;
  unsigned lane_mask = 0;
  std::array<std::byte, 1 << 17> stack;
};

std::deque<Fiber> fibers;
std::jmp_buf scheduler;
const absl::FunctionRef<void(unsigned)>* running_body = nullptr;
unsigned running_thread = 0;

void stop_at(Stop stop) {
  Fiber& fiber = fibers[running_thread];
  fiber.stop = stop;
  if (_setjmp(fiber.continuation) == 0) _longjmp(scheduler, 1);
}

Stop resume(unsigned thread) {
  running_thread = thread;
  if (_setjmp(scheduler) == 0) _longjmp(fibers[running_thread].continuation, 1);
  return fibers[running_thread].stop;
}

/// A fiber runs the same thread of one block after another.
void serve_blocks() {
  while (true) {
    stop_at(Stop::kEnd);
    (*running_body)(running_thread);
  }
}

void add_fiber() {
  running_thread = fibers.size();
  Fiber& fiber = fibers.emplace_back();
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = fiber.stack.size()};
  makecontext(&context, serve_blocks, 0);
  if (_setjmp(scheduler) == 0) setcontext(&context);
}

/// Runs the threads from `first` up to `end` to the next barrier or to their end.
Stop run_warp(unsigned first, unsigned end) {
  while (true) {
    const Stop stop = resume(first);
    for (unsigned thread = first + 1; thread < end; ++thread)
      require(resume(thread) == stop, "all threads of a warp reach each barrier and shuffle");
    if (stop != Stop::kShuffle) return stop;
    require(end - first == kWarpSize, "a shuffle names only threads that exist");
    for (unsigned thread = first; thread < end; ++thread)
      fibers[thread].received = fibers[thread ^ fibers[thread].lane_mask].offered;
  }
}

}  // namespace

void run_block(unsigned threads, absl::FunctionRef<void(unsigned thread)> body) {
  while (fibers.size() < threads) add_fiber();
  running_body = &body;
  const unsigned warps = (threads + kWarpSize - 1) / kWarpSize;
  Stop stop = Stop::kBarrier;
  for (bool is_reversed = false; stop == Stop::kBarrier; is_reversed = !is_reversed) {
    for (unsigned turn = 0; turn < warps; ++turn) {
      const unsigned first = (is_reversed ? warps - 1 - turn : turn) * kWarpSize;
      const Stop of_warp = run_warp(first, std::min(first + kWarpSize, threads));
      require(turn == 0 || of_warp == stop, "all threads of a block reach each barrier");
      stop = of_warp;
    }
  }
  running_body = nullptr;
}

void barrier() { stop_at(Stop::kBarrier); }

uint64_t shuffle(uint64_t bits, unsigned lane_mask) {
  require(lane_mask < kWarpSize, "a shuffle stays within its warp");
  Fiber& fiber = fibers[running_thread];
  fiber.offered = bits;
  fiber.lane_mask = lane_mask;
  stop_at(Stop::kShuffle);
  return fiber.received;
}

}  // namespace lazuli::fake
