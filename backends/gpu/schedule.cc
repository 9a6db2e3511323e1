#include "lazuli/backends/gpu/schedule.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>
#include <utility>

#include "lazuli/backends/gpu/codegen/status_layout.h"
#include "lazuli/backends/gpu/skeletons/skeletons.h"
#include "lazuli/backends/gpu/tasks.h"

namespace lazuli::gpu {
namespace {

struct PlacedPass {
  Pass pass;
  std::vector<size_t> kernels;
  const lz_kernel* first_kernel = nullptr;
};

using Round = std::vector<PlacedPass>;

/// Sorts the passes of one wave after another into rounds.
class RoundSorter {
 public:
  explicit RoundSorter(std::span<const lz_kernel* const> kernels) : kernels_(kernels) {}

  void add_wave(std::vector<Task> tasks) {
    int start = next_round_;
    for (const Task& task : tasks) start = std::max(start, earliest_start(task));

    for (Task& task : tasks) {
      int end = start;
      for (Pass& pass : task.routine) {
        const int round = start + pass.round;
        end = std::max(end, round + 1);
        if (!pass.may_lag) next_round_ = std::max(next_round_, round + 1);

        rounds_.resize(std::max<size_t>(rounds_.size(), round + 1));
        rounds_[round].push_back({std::move(pass), task.kernels, kernels_[task.kernels[0]]});
      }
      for (const size_t index : task.kernels) {
        for (const lz_view& output : std::span(kernels_[index]->outputs, kernels_[index]->output_count))
          complete_from_[output.tensor] = end;
      }
    }
  }

  std::vector<Round> rounds() && { return std::move(rounds_); }

 private:
  int complete_from(const lz_view& view) const {
    const auto found = complete_from_.find(view.tensor);
    return found == complete_from_.end() ? 0 : found->second;
  }

  int earliest_start(const Task& task) const {
    int start = 0;
    for (const size_t index : task.kernels) {
      for (const lz_view& view : LoopNest(*kernels_[index]).views) start = std::max(start, complete_from(view));
    }
    const int early_rounds = -task.routine[0].round;
    return early_rounds > 0 ? std::max(start, complete_from(kernels_[task.kernels[0]]->inputs[0]) + early_rounds)
                            : start;
  }

  std::span<const lz_kernel* const> kernels_;
  std::vector<Round> rounds_;
  /// The first round for the next wave. Passes that lag may lie beyond it.
  int next_round_ = 0;
  /// For each tensor that has been written, the first round that may use it.
  std::map<int, int> complete_from_;
};

/// Makes as few commands of a round as the limit on a function's parameters allows.
void append_commands(Round round, bool commits, const Geometry& geometry, std::vector<Command>& commands) {
  // Groups start in order, so those with tiles, which take longest, go first.
  std::ranges::stable_partition(round, [](const PlacedPass& placed) { return placed.pass.shared_bytes > 0; });

  Command joint = {.commits = commits};
  std::set<MarkedValue> joint_marks;
  const auto finish_joint = [&] {
    if (joint.passes.empty()) return;
    joint.function = define_function(joint.passes, geometry.max_parameters);
    for (Pass& pass : joint.passes) pass.body = {};
    commands.push_back(std::exchange(joint, {.commits = commits}));
    joint_marks.clear();
  };

  for (PlacedPass& placed : round) {
    const std::set<MarkedValue> marks = marks_in(placed.pass.body);
    if (placed.pass.calls_library) {
      commands.push_back(
          {{std::move(placed.pass)}, {placed.kernels}, {"", {marks.begin(), marks.end()}}, placed.first_kernel});
      continue;
    }
    joint_marks.insert(marks.begin(), marks.end());
    if (count_parameters(std::ssize(joint.passes) + 1, joint_marks) > geometry.max_parameters) {
      finish_joint();
      joint_marks = marks;
    }
    joint.passes.push_back(std::move(placed.pass));
    joint.kernels.push_back(std::move(placed.kernels));
  }
  finish_joint();
}

std::vector<int> find_scalar_results(std::span<const lz_kernel* const> kernels) {
  std::vector<int> scalars;
  for (const lz_kernel* const kernel : kernels) {
    for (const lz_view& output : std::span(kernel->outputs, kernel->output_count)) {
      const lz_tensor& tensor = kernel->tensors[output.tensor];
      const bool is_scalar =
          tensor.is_result != 0 && tensor.batched == 0 && tensor.elements == 1 && kernel->commits == 0;
      if (is_scalar && scalars.size() < StatusHeader().scalars.size()) scalars.push_back(output.tensor);
    }
  }
  return scalars;
}

}  // namespace

Schedule::Schedule(std::span<const lz_kernel* const> kernels, const Geometry& geometry, const Assumptions& assumptions)
    : context_{geometry, assumptions} {
  lay_out_status(kernels);

  RoundSorter computing(kernels);
  RoundSorter committing(kernels);
  for (std::vector<Task>& wave : make_tasks(kernels, context_)) {
    const bool commits = kernels[wave[0].kernels[0]]->commits != 0;
    (commits ? committing : computing).add_wave(std::move(wave));
  }
  for (Round& round : std::move(computing).rounds())
    append_commands(std::move(round), /*commits=*/false, geometry, commands_);

  std::vector<Round> commit_rounds = std::move(committing).rounds();
  if (!commit_rounds.empty()) copied_scalars_ = find_scalar_results(kernels);
  if (!copied_scalars_.empty()) commit_rounds[0].push_back({scalar_copying_pass(copied_scalars_, kernels[0]->tensors)});
  for (Round& round : commit_rounds) append_commands(std::move(round), /*commits=*/true, geometry, commands_);

  find_milestones(kernels);
  lifetimes_.resize(context_.array_bytes.size());
  for (size_t index = 0; index < commands_.size(); ++index) {
    for (const auto& [mark, array] : commands_[index].function.marks) {
      if (mark == Mark::kArray) lifetimes_[array] = {std::min(lifetimes_[array].first_command, index), index};
    }
  }
}

void Schedule::lay_out_status(std::span<const lz_kernel* const> kernels) {
  int64_t findings = kFirstFinding;
  for (const lz_kernel* const kernel : kernels) {
    if (kernel->kind != LZ_CHECK_INDICES && kernel->kind != LZ_CHECK_FINITE) continue;
    checks_.resize(std::max<size_t>(checks_.size(), kernel->check + 1));
    context_.first_findings.resize(checks_.size());
    checks_[kernel->check] = kernel;
    context_.first_findings[kernel->check] = std::exchange(findings, findings + count_findings(*kernel));
  }
  status_bytes_ = findings * int64_t{sizeof(Finding)};
}

void Schedule::find_milestones(std::span<const lz_kernel* const> kernels) {
  for (size_t index = 0; index < commands_.size(); ++index) {
    for (const size_t place : commands_[index].kernels | std::views::join) {
      for (const lz_view& output : std::span(kernels[place]->outputs, kernels[place]->output_count)) {
        const auto milestone = static_cast<size_t>(kernels[place]->tensors[output.tensor].milestone);
        if (milestone == 0) continue;
        milestones_.resize(std::max(milestones_.size(), milestone));
        std::ranges::fill(std::span(milestones_).subspan(milestone - 1), index + 1);
      }
    }
  }
}

bool Schedule::keeps_scratch_for_commit() const {
  return std::ranges::any_of(lifetimes_, [&](const Lifetime& life) {
    return life.first_command != SIZE_MAX && commands_[life.last_command].commits;
  });
}

ScratchLayout Schedule::lay_out_scratch(int64_t batch) const {
  constexpr int64_t kArrayAlignment = 256;
  std::vector<size_t> arrays(lifetimes_.size());
  std::iota(arrays.begin(), arrays.end(), 0);
  std::ranges::stable_sort(arrays, {}, [&](size_t array) { return lifetimes_[array].first_command; });

  // Each array takes the first gap among those that are alive.
  struct Block {
    int64_t end;
    size_t last_command;
  };
  std::map<int64_t, Block> alive;
  ScratchLayout layout = {std::vector<int64_t>(arrays.size())};
  for (const size_t array : arrays) {
    const auto [first_command, last_command] = lifetimes_[array];
    const int64_t bytes = divide_up(context_.array_bytes[array](batch), kArrayAlignment) * kArrayAlignment;
    if (first_command == SIZE_MAX || bytes == 0) continue;
    std::erase_if(alive, [first = first_command](const auto& entry) { return entry.second.last_command < first; });

    int64_t offset = 0;
    for (auto block = alive.begin(); block != alive.end() && block->first < offset + bytes; ++block)
      offset = block->second.end;
    alive[offset] = {offset + bytes, last_command};
    layout.offsets[array] = offset;
    layout.bytes = std::max(layout.bytes, offset + bytes);
  }
  return layout;
}

int64_t max_batch_of_narrow_indices(std::span<const lz_kernel* const> kernels) {
  // Half of the range is left for the threads and the steps that go beyond the end of a loop.
  constexpr int64_t kMaxCount = int64_t{1} << 30;
  int64_t max_batch = kMaxCount;
  const auto limit = [&](Count count) {
    max_batch = std::min(max_batch, count.batched              ? kMaxCount / std::max<int64_t>(count.factor, 1)
                                    : count.factor > kMaxCount ? -1
                                                               : kMaxCount);
  };
  for (const lz_kernel* const kernel : kernels) {
    const LoopNest nest(*kernel);
    for (const lz_view& view : nest.views) {
      if (view.tensor != LZ_POSITIONS)
        limit({kernel->tensors[view.tensor].elements, kernel->tensors[view.tensor].batched != 0});
    }
    if (kernel->attention != nullptr) continue;
    if (kernel->output_count == 0 || nest.kind == KernelKind::kRow || nest.kind == KernelKind::kScatter) {
      limit(nest.count(nest.all_axes()));
    } else {
      limit(nest.count(nest.reduced_axes()));
    }
  }
  return max_batch;
}

}  // namespace lazuli::gpu
