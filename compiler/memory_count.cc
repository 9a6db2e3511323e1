#include "lazuli/compiler/memory_count.h"

#include <algorithm>

#include <utility>
#include "lazuli/base/host_memory.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/device/runtime/buffer_memory.h"

namespace lazuli {

void MemoryCount::add_parameters(const Parameters& parameters, const Parameters& state) {
  use_.parameters += bytes_of(parameters);
  use_.state += bytes_of(state);
  for (const auto& [name, buffer] : ParameterStore::of(parameters).buffers()) {
    if (buffer.storage().lies_in_file(buffer.memory()))
      mapped_ += allocated(static_cast<double>(buffer.type().bytes()));
  }
}

void MemoryCount::add_segment(const Runner& runner, int64_t batch) {
  const double arena = std::max(arena_, arena_of(runner, batch));
  const double scratch = std::max(scratch_, add_packed_weights(runner, batch));
  use_.working += arena - std::exchange(arena_, arena);
  use_.scratch += scratch - std::exchange(scratch_, scratch);
}

void MemoryCount::add_tail(const Runner& runner, int64_t batch) {
  use_.working += arena_of(runner, batch);
  use_.scratch += add_packed_weights(runner, batch);
}

void MemoryCount::add_derived_weights(const Runner& runner) {
  use_.derived_weights += arena_of(runner, /*batch=*/0);
  use_.scratch += add_packed_weights(runner, /*batch=*/0);
}

void MemoryCount::add_input(double bytes) {
  if (!device_.backend()->info().reads_host_memory) use_.inputs += allocated(bytes);
}

double MemoryCount::arena_of(const Runner& runner, int64_t batch) const {
  const Plan& plan = runner.plan();
  return allocated(static_cast<double>(plan.fixed_bytes) +
                   static_cast<double>(plan.bytes_per_sample) * static_cast<double>(batch));
}

double MemoryCount::allocated(double bytes) const {
  return device_.backend()->info().allocates_on_host ? host_allocation_bytes(bytes) : bytes;
}

double MemoryCount::bytes_of(const Parameters& tensors) const {
  double total = 0;
  for (const auto& [name, buffer] : ParameterStore::of(tensors).buffers()) {
    total += allocated(static_cast<double>(buffer.type().bytes()));
  }
  return total;
}

double MemoryCount::add_packed_weights(const Runner& runner, int64_t batch) {
  // Back ends count in integers. A batch beyond this one needs more working memory than any machine has.
  constexpr int64_t kMaxCountedBatch = int64_t{1} << 32;
  const BackendMemory own = runner.backend_memory(std::min(batch, kMaxCountedBatch));
  use_.packed_weights += own.packed_weights;
  constexpr double kResidentWhilePacking = 8 << 20;
  const double given_up = std::clamp(mapped_ - kResidentWhilePacking, 0.0, own.packed_weights);
  use_.parameters -= given_up;
  mapped_ -= given_up;
  return own.scratch;
}

}  // namespace lazuli
