#include "lazuli/device/runtime/plan_piece.h"

#include <algorithm>
#include <unordered_map>

#include "lazuli/base/status.h"

namespace lazuli {
namespace {

bool is_on_host(const Kernel& kernel) { return kernel.kind == KernelKind::kHost; }

bool has_host_kernel(const Phase& phase) { return std::ranges::any_of(phase.kernels, is_on_host); }

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<PlanPiece>>> PlanPiece::compile_all(
    const Device& device, const Plan& plan, const OperationList& operations, std::shared_ptr<SharedResources>& shared) {
  std::vector<std::unique_ptr<PlanPiece>> pieces;
  pieces.push_back(std::make_unique<PlanPiece>());

  if (std::ranges::any_of(plan.phases, has_host_kernel)) {
    pieces.back()->own_plan_.emplace();
    for (const Phase& phase : plan.phases) {
      pieces.back()->own_plan_->phases.push_back({.tiled = phase.tiled,
                                                  .commits = phase.commits,
                                                  .runs = phase.runs,
                                                  .wave = phase.wave,
                                                  .slices = phase.slices});
      for (const Kernel& kernel : phase.kernels) {
        if (!is_on_host(kernel)) {
          pieces.back()->own_plan_->phases.back().kernels.push_back(kernel);
          continue;
        }
        // A host kernel never stands in a tiled phase, or in the commit.
        pieces.back()->host_kernel_ = &kernel;
        pieces.emplace_back(std::make_unique<PlanPiece>())->own_plan_.emplace().phases.emplace_back();
      }
    }
  }

  Backend& backend = *device.backend();
  for (const auto& piece : pieces) {
    if (piece->own_plan_) piece->renumber(plan);
    const Plan& kernels = piece->own_plan_ ? *piece->own_plan_ : plan;
    LZ_ASSIGN_OR_RETURN(piece->queue_, backend.make_queue());
    if (piece->own_plan_ && kernels.phases.empty()) continue;
    LZ_ASSIGN_OR_RETURN(piece->executable_, backend.compile_sharing(kernels, shared));
    if (device.profile() != nullptr) piece->profiler_.emplace(*device.profile(), kernels, operations);
  }
  return pieces;
}

void PlanPiece::renumber(const Plan& whole) {
  Plan& plan = *own_plan_;
  plan.sizes_vary = whole.sizes_vary;
  plan.is_loop_body = whole.is_loop_body;
  plan.checks.resize(whole.checks.size());  // Checks keep their numbers, but the whole plan has their messages.
  std::erase_if(plan.phases, [](const Phase& phase) { return phase.kernels.empty(); });

  std::unordered_map<int, int> numbers;
  const auto rename = [&](int& tensor) {
    if (tensor == kPositions) return;
    const auto [entry, is_new] = numbers.try_emplace(tensor, static_cast<int>(tensors_.size()));
    if (is_new) {
      tensors_.push_back(tensor);
      plan.tensors.push_back(whole.tensors[tensor]);
      plan.placements.push_back(whole.placements[tensor]);
    }
    tensor = entry->second;
  };
  for (Phase& phase : plan.phases) {
    for (Kernel& kernel : phase.kernels) {
      kernel.for_each_view([&](View& view) { rename(view.tensor); });
      if (kernel.guard) rename(*kernel.guard);
      kernel.nonfinite_filter_flag.reset();  // Only planning reads it.
    }
  }
  addresses_.resize(tensors_.size());
  is_mapped_.resize(tensors_.size());
}

Description PlanPiece::describe(const Plan& whole, int64_t batch) const {
  if (executable_ == nullptr) return {};
  std::optional<Description> own = executable_->describe(batch);
  return own ? *std::move(own) : describe_kernels(own_plan_ ? *own_plan_ : whole, batch);
}

bool PlanPiece::can_read_unaligned(int tensor) const {
  if (!own_plan_) return executable_->can_read_unaligned(tensor);
  if (host_kernel_ != nullptr && std::ranges::count(host_kernel_->inputs, tensor, &View::tensor) > 0) return false;
  const auto own = std::ranges::find(tensors_, tensor);
  return own == tensors_.end() || executable_->can_read_unaligned(static_cast<int>(own - tensors_.begin()));
}

void PlanPiece::narrow(Launch& launch) {
  if (!own_plan_) return;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    addresses_[i] = launch.tensors[tensors_[i]];
    is_mapped_[i] = launch.is_mapped[tensors_[i]];
  }
  launch.tensors = addresses_;
  launch.is_mapped = is_mapped_;
}

absl::Status PlanPiece::prepare(Launch launch) {
  narrow(launch);
  return executable_ ? executable_->prepare(launch) : absl::OkStatus();
}

absl::Status PlanPiece::launch(Launch launch) {
  if (executable_ == nullptr) return absl::OkStatus();
  narrow(launch);
  return profiler_ ? profiler_->launch(*queue_, *executable_, launch) : queue_->launch(*executable_, launch);
}

}  // namespace lazuli
