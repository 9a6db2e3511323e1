#include "lazuli/compiler/memory_count.h"

#include <algorithm>

#include "lazuli/base/host_memory.h"
#include "lazuli/compiler/parameter_store.h"

namespace lazuli {

void MemoryCount::add_parameters(const Parameters& parameters, const Parameters& state) {
  use_.parameters += bytes_of(parameters);
  use_.state += bytes_of(state);
}

void MemoryCount::add_runner(const Runner& runner) {
  const Plan& plan = runner.plan();
  const double batched_bytes = static_cast<double>(plan.bytes_per_sample) * static_cast<double>(batch_);
  use_.working += allocated(static_cast<double>(plan.fixed_bytes) + batched_bytes);
  add_backend_memory(runner, batch_);
}

void MemoryCount::add_derived_weights(const Runner& runner) {
  use_.derived_weights += allocated(static_cast<double>(runner.plan().fixed_bytes));
  add_backend_memory(runner, /*batch=*/0);
}

void MemoryCount::add_input(const TensorType& type) {
  if (device_.backend()->info().reads_host_memory) return;
  const double samples = type.shape.batched() ? static_cast<double>(batch_) : 1;
  use_.inputs += allocated(static_cast<double>(type.bytes()) * samples);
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

void MemoryCount::add_backend_memory(const Runner& runner, int64_t batch) {
  // Back ends count in integers. A batch beyond this one needs more working memory than any machine has.
  constexpr int64_t kMaxCountedBatch = int64_t{1} << 32;
  const BackendMemory own = runner.executable().memory(std::min(batch, kMaxCountedBatch));
  use_.packed_weights += own.packed_weights;
  use_.scratch += own.scratch;
}

}  // namespace lazuli
