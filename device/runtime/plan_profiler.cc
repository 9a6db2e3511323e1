#include "lazuli/device/runtime/plan_profiler.h"

#include <algorithm>

#include "lazuli/base/status.h"

namespace lazuli {
namespace {

/// The points of the domain, or those along which `view` moves.
double count_points(const Kernel& kernel, int64_t batch, const View* view = nullptr) {
  double points = 1;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if (view == nullptr || view->strides[axis] != 0) points *= static_cast<double>(kernel.extent(axis, batch));
  }
  return points;
}

double count_bytes(const Kernel& kernel, const Plan& plan, int64_t batch) {
  const bool scatters = kernel.kind == KernelKind::kScatter || kernel.kind == KernelKind::kSpmmTransposed;
  const View* indexed = nullptr;
  if (kernel.index_step != 0) indexed = scatters ? kernel.outputs.data() : &kernel.inputs[1];

  double bytes = 0;
  for (const auto* views : {&kernel.inputs, &kernel.outputs}) {
    for (const View& view : *views) {
      if (view.tensor == kPositions) continue;
      const double visited = count_points(kernel, batch, &view == indexed ? nullptr : &view) * size_of(view.dtype);
      bytes += std::min<double>(visited, plan.tensors[view.tensor].type.bytes(batch)) * (view.accumulate ? 2 : 1);
    }
  }
  return bytes;
}

double count_flops(const Kernel& kernel, int64_t batch) {
  const double points = count_points(kernel, batch);
  const auto formula = static_cast<double>(
      std::ranges::count_if(kernel.formula, [](const Instruction& step) { return arity_of(step.opcode) > 0; }));
  if (kernel.kind == KernelKind::kMatmul)
    return 2 * points + formula * count_points(kernel, batch, kernel.outputs.data());
  if (kernel.is_sparse()) return points * static_cast<double>(kernel.inputs.size() - 1);
  return points * (formula + (kernel.kind == KernelKind::kReduce || kernel.kind == KernelKind::kScatter ? 1 : 0));
}

}  // namespace

PlanProfiler::PlanProfiler(Profile& profile, const Plan& plan, const OperationList& operations)
    : profile_(profile), plan_(plan) {
  const std::scoped_lock lock(profile.mutex_);
  first_entry_ = static_cast<int>(profile.entries_.size());
  for (const Phase& phase : plan.phases) {
    for (const Kernel& kernel : phase.kernels)
      profile.entries_.push_back({title_of(kernel), sources_of(kernel, operations)});
  }
  seconds_.resize(profile.entries_.size() - first_entry_);
}

absl::Status PlanProfiler::launch(Queue& queue, Executable& executable, Launch launch) {
  std::ranges::fill(seconds_, 0);
  launch.seconds = seconds_;
  double start = std::chrono::duration<double>(std::chrono::steady_clock::now() - profile_.opened_).count();
  LZ_RETURN_IF_ERROR(queue.launch(executable, launch));

  const std::scoped_lock lock(profile_.mutex_);
  int next = 0;
  for (const Phase& phase : plan_.phases) {
    for (const Kernel& kernel : phase.kernels) {
      const int index = next++;
      if (phase.commits != launch.commit) continue;
      Profile::Entry& entry = profile_.entries_[first_entry_ + index];
      ++entry.runs;
      entry.seconds += seconds_[index];
      entry.bytes += count_bytes(kernel, plan_, launch.batch);
      entry.flops += count_flops(kernel, launch.batch);
      if (profile_.events_.size() < Profile::kMaxEvents) {
        profile_.events_.push_back({first_entry_ + index, launch.batch, start, seconds_[index]});
      }
      start += seconds_[index];
    }
  }
  return absl::OkStatus();
}

}  // namespace lazuli
