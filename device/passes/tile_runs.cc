// A kernel with large weights or sums wants a long tile, to read them for many samples at once. The kernels between two
// such are better off with a short one, which stays in cache. So a run of them goes through the tile part by part.
#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "lazuli/device/passes/passes.h"

namespace lazuli {
namespace {

/// Weights up to this size stay in cache from one part of a tile to the next.
constexpr int64_t kSmallWeightBytes = int64_t{32} << 10;

bool is_batched(const View& view, const Plan& plan) {
  return view.tensor != kPositions && plan.tensors[view.tensor].type.shape.batched();
}

bool wants_whole_tile(const Kernel& kernel, const Plan& plan) {
  int64_t shared_bytes = 0;
  int64_t sample_bytes = 0;
  for (const auto* views : {&kernel.inputs, &kernel.outputs}) {
    for (const View& view : *views) {
      if (view.tensor == kPositions) continue;
      (is_batched(view, plan) ? sample_bytes : shared_bytes) += plan.tensors[view.tensor].type.bytes();
    }
  }
  return shared_bytes > std::max(kSmallWeightBytes, 8 * sample_bytes);
}

/// Numbers the runs so that the odd ones take whole tiles. `last_runs` is zero for each tensor, before and after.
std::vector<int> choose_runs(const Phase& phase, const Plan& plan, std::vector<int>& last_runs) {
  std::vector<int> runs;
  for (const Kernel& kernel : phase.kernels) {
    int run = 0;
    for (const auto* views : {&kernel.inputs, &kernel.outputs}) {
      for (const View& view : *views) run = std::max(run, view.tensor == kPositions ? 0 : last_runs[view.tensor]);
    }
    if ((run % 2 == 1) != wants_whole_tile(kernel, plan)) ++run;
    for (const View& output : kernel.outputs) last_runs[output.tensor] = run;
    runs.push_back(run);
  }
  for (const Kernel& kernel : phase.kernels) {
    for (const View& output : kernel.outputs) last_runs[output.tensor] = 0;
  }
  return runs;
}

/// A kernel that reads no samples, such as one that clears a border, waits until its output is needed.
void delay_fills(const Phase& phase, const Plan& plan, std::vector<int>& runs) {
  std::unordered_map<int, int> next_uses;
  for (int i = static_cast<int>(runs.size()) - 1; i >= 0; --i) {
    const Kernel& kernel = phase.kernels[i];
    const auto reads_samples = [&](const View& input) { return is_batched(input, plan); };
    if (kernel.outputs.size() == 1 && std::ranges::none_of(kernel.inputs, reads_samples)) {
      if (const auto next = next_uses.find(kernel.outputs[0].tensor); next != next_uses.end()) runs[i] = next->second;
    }
    for (const auto* views : {&kernel.inputs, &kernel.outputs}) {
      for (const View& view : *views) {
        int& next = next_uses.try_emplace(view.tensor, runs[i]).first->second;
        next = std::min(next, runs[i]);
      }
    }
  }
}

}  // namespace

void form_tile_runs(Plan& plan) {
  std::vector<int> last_runs(plan.tensors.size());
  for (Phase& phase : plan.phases) {
    if (!phase.tiled) continue;
    std::vector<int> runs = choose_runs(phase, plan, last_runs);
    delay_fills(phase, plan, runs);
    std::vector<int> order(runs.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int i) { return runs[i]; });

    std::vector<Kernel> sorted;
    for (const int i : order) {
      const bool in_parts = runs[i] % 2 == 0;
      const auto position = static_cast<int>(sorted.size());
      if (phase.runs.empty() || phase.runs.back().in_parts != in_parts) phase.runs.push_back({position, 0, in_parts});
      phase.runs.back().end = position + 1;
      sorted.push_back(std::move(phase.kernels[i]));
    }
    phase.kernels = std::move(sorted);
  }
}

}  // namespace lazuli
