// Runs are numbered in their order. The even ones go through the tile in parts, and the odd ones take it whole.
#include "lazuli/device/passes/form_tile_runs.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

namespace lazuli {
namespace {

/// Weights up to this size stay in cache from one part of a tile to the next.
constexpr int64_t kSmallWeightBytes = int64_t{32} << 10;
/// Larger weights matter only if they outweigh this many samples.
constexpr int64_t kSamplesPerWeightRead = 8;

bool goes_in_parts(int run) { return run % 2 == 0; }

bool is_batched(const View& view, const Plan& plan) {
  return view.tensor != kPositions && plan.tensors[view.tensor].type.shape.batched();
}

bool wants_whole_tile(const Kernel& kernel, const Plan& plan) {
  // Its groups are only a share of the samples that it is given.
  if (kernel.kind == KernelKind::kGroupedMatmul) return true;

  int64_t shared_bytes = 0;
  int64_t sample_bytes = 0;
  kernel.for_each_tensor_view([&](const View& view) {
    const int64_t bytes = plan.tensors[view.tensor].type.bytes();
    (is_batched(view, plan) ? sample_bytes : shared_bytes) += bytes;
  });
  return shared_bytes > std::max(kSmallWeightBytes, kSamplesPerWeightRead * sample_bytes);
}

/// Gives each kernel the first run of its sort that is not before a run which writes one of its tensors.
std::vector<int> choose_runs(const Phase& phase, const Plan& plan) {
  std::vector<int> runs;
  std::unordered_map<int, int> last_writing_runs;
  for (const Kernel& kernel : phase.kernels) {
    int run = 0;
    kernel.for_each_tensor_view([&](const View& view) { run = std::max(run, last_writing_runs[view.tensor]); });
    if (goes_in_parts(run) == wants_whole_tile(kernel, plan)) ++run;

    for (const View& output : kernel.outputs) last_writing_runs[output.tensor] = run;
    runs.push_back(run);
  }
  return runs;
}

/// A kernel that reads no samples, such as one that clears padding, would stand in the first run and keep its output
/// alive from there. This moves it to the first run that uses the output.
void delay_fills(const Phase& phase, const Plan& plan, std::vector<int>& runs) {
  // For each tensor, the first run in which a later kernel uses it.
  std::unordered_map<int, int> next_uses;
  for (int i = static_cast<int>(runs.size()) - 1; i >= 0; --i) {
    const Kernel& kernel = phase.kernels[i];
    const auto reads_samples = [&](const View& input) { return is_batched(input, plan); };
    const bool is_fill = kernel.outputs.size() == 1 && std::ranges::none_of(kernel.inputs, reads_samples);
    if (is_fill && next_uses.contains(kernel.outputs[0].tensor)) runs[i] = next_uses[kernel.outputs[0].tensor];

    kernel.for_each_tensor_view([&](const View& view) {
      int& next_use = next_uses.try_emplace(view.tensor, runs[i]).first->second;
      next_use = std::min(next_use, runs[i]);
    });
  }
}

/// Puts the kernels in the order of their runs, and fills in Phase::runs.
void sort_into_runs(Phase& phase, const std::vector<int>& runs) {
  std::vector<int> order(runs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int i) { return runs[i]; });

  std::vector<Kernel> sorted;
  for (const int i : order) {
    const bool in_parts = goes_in_parts(runs[i]);
    const auto position = static_cast<int>(sorted.size());
    const bool starts_run = phase.runs.empty() || phase.runs.back().in_parts != in_parts;
    if (starts_run) phase.runs.push_back({.begin = position, .in_parts = in_parts});

    sorted.push_back(std::move(phase.kernels[i]));
    phase.runs.back().end = position + 1;
  }
  phase.kernels = std::move(sorted);
}

}  // namespace

void form_tile_runs(Plan& plan) {
  for (Phase& phase : plan.phases) {
    if (!phase.tiled) continue;
    std::vector<int> runs = choose_runs(phase, plan);
    delay_fills(phase, plan, runs);
    sort_into_runs(phase, runs);
  }
}

}  // namespace lazuli
