#include "lazuli/device/runtime/runner.h"

#include <utility>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"
#include "lazuli/device/passes/pipeline.h"
#include "lazuli/device/runtime/fault_status.h"

namespace lazuli {

absl::StatusOr<std::unique_ptr<Runner>> Runner::create(const Device& device, OperationList operations, bool optimize,
                                                       std::shared_ptr<Workspace> workspace) {
  std::unique_ptr<Runner> runner(new Runner(device));
  Backend& backend = *device.backend();
  runner->workspace_ = std::move(workspace);
  runner->operations_ = std::move(operations);
  LZ_ASSIGN_OR_RETURN(runner->plan_, make_plan(runner->operations_, backend.info().limits, optimize));
  LZ_ASSIGN_OR_RETURN(runner->executable_, backend.compile_sharing(runner->plan_, runner->workspace_->of_backend));
  LZ_ASSIGN_OR_RETURN(runner->queue_, backend.make_queue());

  if (device.profile() != nullptr) runner->profiler_.emplace(*device.profile(), runner->plan_, runner->operations_);
  runner->addresses_.resize(runner->plan_.tensors.size());
  runner->bound_batches_.resize(runner->plan_.tensors.size());
  return runner;
}

void Runner::bind(int tensor, Address address, int64_t batch) {
  addresses_[tensor] = address;
  if (std::exchange(bound_batches_[tensor], batch) != batch) ready_batch_ = -1;
}

absl::Status Runner::prepare(uint64_t weights_version) {
  return executable_->prepare({.batch = 1, .tensors = addresses_, .weights_version = weights_version});
}

absl::Status Runner::compute(int64_t batch, uint64_t weights_version) {
  weights_version_ = weights_version;
  if (batch != ready_batch_ || workspace_->replacements != ready_replacements_) {
    if (std::exchange(ready_batch_, -1) != batch) LZ_RETURN_IF_ERROR(check_operations(batch));
    if (const absl::Status placed = place_tensors(batch); !placed.ok()) {
      return within(formatted("working memory at batch size %d", batch), placed);
    }
    ready_batch_ = batch;
    ready_replacements_ = workspace_->replacements;
  }
  return launch(/*commit=*/false);
}

absl::Status Runner::commit() { return launch(/*commit=*/true); }

absl::Status Runner::launch(bool commit) {
  const Launch launch = {
      .batch = ready_batch_, .tensors = addresses_, .commit = commit, .weights_version = weights_version_};
  return profiler_ ? profiler_->launch(*queue_, *executable_, launch) : queue_->launch(*executable_, launch);
}

absl::Status Runner::wait() {
  LZ_ASSIGN_OR_RETURN(const std::optional<Fault> fault, queue_->wait());
  return fault ? status_of(*fault, plan_.checks[fault->check]) : absl::OkStatus();
}

absl::Status Runner::check_operations(int64_t batch) const {
  const auto set_batch = [&](Operand& operand) {
    const bool is_bound = operations_.tensors[operand.tensor].role == TensorRole::kExternal;
    operand.batch = is_bound ? bound_batches_[operand.tensor] : batch;
  };
  for (const OperationList::Step& step : operations_.steps) {
    StepOperands operands = operations_.operands(step);
    for (Operand& input : operands.inputs) set_batch(input);
    for (Operand& output : operands.outputs) set_batch(output);
    LZ_RETURN_IF_ERROR(step.operation->check(operands.inputs, operands.outputs));
    LZ_RETURN_IF_ERROR(step.operation->check_batch(batch));
  }
  return absl::OkStatus();
}

absl::Status Runner::place_tensors(int64_t batch) {
  // The arena holds the unbatched tensors and then the batched ones, whose offsets scale with the batch size.
  int64_t bytes = 0;
  if (__builtin_mul_overflow(plan_.bytes_per_sample, batch, &bytes) ||
      __builtin_add_overflow(plan_.fixed_bytes, bytes, &bytes)) {
    return out_of_memory(static_cast<double>(plan_.bytes_per_sample) * static_cast<double>(batch));
  }

  std::shared_ptr<void>& arena = workspace_->arena;
  if (bytes > workspace_->arena_bytes) {
    arena.reset();  // The old arena goes first, so that the two are never held at once.
    ++workspace_->replacements;
    workspace_->arena_bytes = -1;
    LZ_ASSIGN_OR_RETURN(arena, allocate_shared(device_.backend(), bytes));
    workspace_->arena_bytes = bytes;
  }

  for (size_t tensor = 0; tensor < addresses_.size(); ++tensor) {
    const auto [region, offset] = plan_.placements[tensor];
    if (region == Region::kFixed) addresses_[tensor] = {arena.get(), offset};
    if (region == Region::kPerSample) addresses_[tensor] = {arena.get(), plan_.fixed_bytes + offset * batch};
  }
  return absl::OkStatus();
}

}  // namespace lazuli
