#include "lazuli/device/runtime/runner.h"

#include <absl/strings/str_split.h>
#include <algorithm>
#include <utility>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/platform/mapping.h"
#include "lazuli/base/status.h"
#include "lazuli/device/passes/pipeline.h"
#include "lazuli/device/runtime/buffer_memory.h"
#include "lazuli/device/runtime/fault_status.h"

namespace lazuli {

absl::StatusOr<std::unique_ptr<Runner>> Runner::create(const Device& device, OperationList operations, bool optimize,
                                                       std::shared_ptr<Workspace> workspace) {
  std::unique_ptr<Runner> runner(new Runner(device));
  Backend& backend = *device.backend();
  runner->workspace_ = std::move(workspace);
  runner->operations_ = std::move(operations);
  LZ_ASSIGN_OR_RETURN(runner->plan_, make_plan(runner->operations_, backend.info().limits, optimize));
  LZ_ASSIGN_OR_RETURN(runner->pieces_, PlanPiece::compile_all(device, runner->plan_, runner->operations_,
                                                              runner->workspace_->of_backend));
  for (const auto& piece : runner->pieces_) {
    if (piece->host_kernel() == nullptr) break;
    LZ_ASSIGN_OR_RETURN(runner->host_steps_.emplace_back(),
                        HostStep::create({runner->device_, runner->plan_, runner->operations_, *piece->host_kernel(),
                                          piece->queue(), *runner->workspace_, optimize}));
  }
  runner->is_mapped_.resize(runner->plan_.tensors.size());
  runner->addresses_.resize(runner->plan_.tensors.size());
  runner->bound_batches_.resize(runner->plan_.tensors.size());
  return runner;
}

void Runner::bind(int tensor, Address address, int64_t batch) {
  addresses_[tensor] = address;
  if (std::exchange(bound_batches_[tensor], batch) != batch) ready_batch_ = -1;
}

absl::Status Runner::prepare(uint64_t weights_version) {
  weights_version_ = weights_version;
  follow_mapped_weights();
  const Launch launch = launch_of(/*batch=*/1, /*commit=*/false);
  for (const auto& piece : pieces_) LZ_RETURN_IF_ERROR(piece->prepare(launch));
  for (const auto& step : host_steps_) LZ_RETURN_IF_ERROR(step->prepare(launch));
  return absl::OkStatus();
}

absl::Status Runner::bind_weights(int tensor, const Buffer& weights) {
  const bool is_aligned = reinterpret_cast<uintptr_t>(weights.memory()) % size_of(weights.type().dtype) == 0;
  const auto takes_any_address = [&](const auto& piece) { return piece->can_read_unaligned(tensor); };
  if (!is_aligned && !std::ranges::all_of(pieces_, takes_any_address)) LZ_RETURN_IF_ERROR(weights.make_own());

  if (weights.storage().file() != nullptr) mapped_weights_.emplace_back(tensor, weights);
  bind(tensor, {weights.memory()});
  return absl::OkStatus();
}

void Runner::follow_mapped_weights() {
  for (const auto& [tensor, weights] : mapped_weights_) {
    addresses_[tensor] = {weights.memory()};
    set_mapped(tensor, weights.storage().lies_in_file(addresses_[tensor].memory));
  }
}

void Runner::release_mapped_weights() const {
  for (const auto& [tensor, weights] : mapped_weights_) {
    if (is_mapped_[tensor] == 0) continue;
    platform::release_mapped_pages(
        {static_cast<const std::byte*>(weights.memory()), static_cast<size_t>(weights.type().bytes())});
  }
}

absl::Status Runner::compute(int64_t batch, uint64_t weights_version, bool also_commit) {
  weights_version_ = weights_version;
  follow_mapped_weights();
  if (batch != ready_batch_ || workspace_->replacements != ready_replacements_) {
    if (std::exchange(ready_batch_, -1) != batch) LZ_RETURN_IF_ERROR(check_operations(batch));
    if (const absl::Status placed = place_tensors(batch); !placed.ok()) {
      return within(formatted("working memory at batch size %d", batch), placed);
    }
    ready_batch_ = batch;
    ready_replacements_ = workspace_->replacements;
  }

  Launch launch = launch_of(batch, /*commit=*/false);
  launch.also_commits = also_commit;
  for (size_t i = 0; i < host_steps_.size(); ++i) {
    LZ_RETURN_IF_ERROR(pieces_[i]->launch(launch));
    LZ_RETURN_IF_ERROR(wait_for(*pieces_[i]));
    LZ_RETURN_IF_ERROR(host_steps_[i]->run(launch));
  }
  return pieces_.back()->launch(launch);
}

bool Runner::can_join_commit() const {
  return device_.backend()->info().limits.joins_commit && host_steps_.empty() && !operations_.updates.empty();
}

absl::Status Runner::commit() { return pieces_.back()->launch(launch_of(ready_batch_, /*commit=*/true)); }

Launch Runner::launch_of(int64_t batch, bool commit) const {
  return {.batch = batch,
          .tensors = addresses_,
          .is_mapped = is_mapped_,
          .commit = commit,
          .weights_version = weights_version_};
}

absl::Status Runner::wait() { return wait_for(*pieces_.back()); }

absl::Status Runner::wait_for(PlanPiece& piece) const {
  LZ_ASSIGN_OR_RETURN(const std::optional<Fault> fault, piece.queue().wait());
  return fault ? status_of(*fault, plan_.checks[fault->check]) : absl::OkStatus();
}

BackendMemory Runner::backend_memory(int64_t batch) const {
  // The pieces take turns with the scratch memory.
  BackendMemory total;
  const auto add = [&](const BackendMemory& part) {
    total.packed_weights += part.packed_weights;
    total.scratch = std::max(total.scratch, part.scratch);
  };
  for (const auto& piece : pieces_) add(piece->memory(batch));

  double arenas = 0;
  for (const auto& step : host_steps_) {
    const Runner* const body = step->body();
    if (body == nullptr) continue;
    add(body->backend_memory(batch));
    arenas += static_cast<double>(body->plan_.fixed_bytes) +
              static_cast<double>(body->plan_.bytes_per_sample) * static_cast<double>(batch);
  }
  total.scratch += arenas;
  return total;
}

Description Runner::describe_run(int64_t batch) const {
  Description total;
  for (const auto& piece : pieces_) total += piece->describe(plan_, batch);
  for (const auto& step : host_steps_) {
    if (step->body() != nullptr) total += step->body()->describe_run(batch);
  }
  return total;
}

std::string Runner::list_operations() const { return with_bodies(operations_.to_string(), &Runner::list_operations); }

std::string Runner::list_kernels() const { return with_bodies(describe(plan_, operations_), &Runner::list_kernels); }

std::string Runner::with_bodies(std::string text, std::string (Runner::*list)() const) const {
  int number = 0;
  for (const auto& step : host_steps_) {
    if (step->body() == nullptr) continue;
    text += formatted("in each step of loop %d:\n", ++number);
    for (const absl::string_view line : absl::StrSplit((step->body()->*list)(), '\n', absl::SkipEmpty()))
      text += formatted("  %s\n", line);
  }
  return text;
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
