#include "lazuli/device/runtime/plan_profiler.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/attention.h"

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

/// The view that the kernel's indices move, if it has any.
const View* find_indexed_view(const Kernel& kernel) {
  if (kernel.index_step == 0) return nullptr;
  const bool scatters = kernel.kind == KernelKind::kScatter || kernel.kind == KernelKind::kSpmmTransposed ||
                        (kernel.kind == KernelKind::kGroupedMatmul && kernel.reduces_batch());
  return scatters ? kernel.outputs.data() : &kernel.inputs[1];
}

/// Counts each element that a view visits once, and twice if it is read in order to add to it.
double count_bytes(const Kernel& kernel, const Plan& plan, int64_t batch, bool with_tiles = true) {
  const View* const indexed = find_indexed_view(kernel);
  double bytes = 0;
  kernel.for_each_tensor_view([&](const View& view) {
    const Region region = plan.placements[view.tensor].region;
    if (region == Region::kOnDemand || (!with_tiles && (region == Region::kTile || region == Region::kTilePart)))
      return;
    // An index may lead to another element at every point.
    const double elements = &view == indexed ? count_points(kernel, batch) : count_points(kernel, batch, &view);
    const auto whole_tensor = static_cast<double>(plan.tensors[view.tensor].type.bytes(batch));
    bytes += std::min(elements * static_cast<double>(size_of(view.dtype)), whole_tensor) * (view.accumulate ? 2 : 1);
  });
  return bytes;
}

/// Whether `kernel` runs on only those rows of a table that the indices name. Its definition does not say how many.
bool runs_on_named_rows(const Kernel& kernel, const Plan& plan) {
  return kernel.skips_absent_rows || (kernel.kind == KernelKind::kMap && plan.is_on_demand(kernel.outputs[0]));
}

/// Counts the matmuls alone: two forward, and five backward, where the scores are computed again.
double count_attention_flops(const Kernel& kernel, int64_t batch) {
  const AttentionAxes axes(kernel);
  const auto depth = static_cast<double>(kernel.extents[axes.depth]);
  const auto width = static_cast<double>(kernel.extents[axes.width]);
  const double scores = count_points(kernel, batch) / (depth * width);
  return 2 * scores * (kernel.kind == KernelKind::kAttention ? depth + width : 3 * depth + 2 * width);
}

double count_flops(const Kernel& kernel, int64_t batch) {
  if (kernel.attention) return count_attention_flops(kernel, batch);

  const double points = count_points(kernel, batch);
  if (kernel.is_sparse() || kernel.kind == KernelKind::kGroupedMatmul)
    return points * static_cast<double>(kernel.inputs.size() - (kernel.has_bias ? 2 : 1));

  const auto computes = [](const Instruction& instruction) { return !instruction.operands().empty(); };
  const auto formula = static_cast<double>(std::ranges::count_if(kernel.formula, computes));
  if (kernel.is_contraction()) return 2 * points + formula * count_points(kernel, batch, kernel.outputs.data());

  const bool combines = kernel.kind == KernelKind::kReduce || kernel.kind == KernelKind::kScatter;
  return points * (formula + (combines ? 1 : 0));
}

std::string subjects_of(const Kernel& kernel, const OperationList& operations) {
  constexpr size_t kMaxSubjects = 4;
  std::vector<std::string> subjects;
  for (const int step : kernel.steps) {
    const Subject& subject = operations.steps[step].subject;
    if (subject.name.empty() || std::ranges::count(subjects, subject.to_string()) > 0) continue;
    if (subjects.size() == kMaxSubjects) return absl::StrJoin(subjects, ", ") + " and more";
    subjects.push_back(subject.to_string());
  }
  return absl::StrJoin(subjects, ", ");
}

}  // namespace

Description describe_kernels(const Plan& plan, int64_t batch) {
  Description description;
  for (const Phase& phase : plan.phases) {
    description.launches += std::ssize(phase.kernels);
    for (const Kernel& kernel : phase.kernels)
      description.bytes_moved += count_bytes(kernel, plan, batch, /*with_tiles=*/false);
  }
  return description;
}

PlanProfiler::PlanProfiler(Profile& profile, const Plan& plan, const OperationList& operations)
    : profile_(profile), plan_(plan) {
  const std::scoped_lock lock(profile.mutex_);
  first_entry_ = static_cast<int>(profile.entries_.size());
  for (const Phase& phase : plan.phases) {
    for (const Kernel& kernel : phase.kernels)
      profile.entries_.push_back({title_of(kernel), sources_of(kernel, operations), subjects_of(kernel, operations)});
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
      if (phase.commits != launch.commit && !launch.also_commits) continue;
      Profile::Entry& entry = profile_.entries_[first_entry_ + index];
      ++entry.runs;
      entry.seconds += seconds_[index];
      if (!runs_on_named_rows(kernel, plan_)) {
        entry.bytes += count_bytes(kernel, plan_, launch.batch);
        entry.flops += count_flops(kernel, launch.batch);
      }
      if (profile_.events_.size() < Profile::kMaxEvents) {
        profile_.events_.push_back({first_entry_ + index, launch.batch, start, seconds_[index]});
      }
      start += seconds_[index];
    }
  }
  return absl::OkStatus();
}

}  // namespace lazuli
