// Each kernel goes into the earliest wave that its tensors allow. Waves that stay empty are dropped.
#include "lazuli/device/passes/waves/form_waves.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "lazuli/device/passes/waves/chains.h"

namespace lazuli {
namespace {

/// No chain comes earlier, so that what it needs of the weights can be prepared before it, and does not cut it in two.
constexpr int kFirstWaveOfChains = 4;
/// A kernel with a large result moves no further back than this, since that result takes memory from then on.
constexpr int kMaxWavesAhead = 3;
constexpr int64_t kSmallResultBytes = 64 << 10;
/// A chain is one function on the device, with two arguments for each of its tensors. OpenCL promises only 128.
constexpr int kMaxTensorsOfChains = 60;

class WaveSorter {
 public:
  WaveSorter(const Plan& plan, const Limits& limits)
      : plan_(plan), forms_chains_(limits.max_chain_bytes > 0 && !plan.sizes_vary), writes_(plan.tensors.size()) {}

  /// Kernels come in their order, in which every write to a tensor precedes every read of it.
  void add(Kernel& kernel) {
    Place place = {earliest_wave(kernel)};
    if (kernel.kind == KernelKind::kHost) {
      place.wave = std::max(place.wave, last_wave_ + 1);
      first_open_wave_ = place.wave + 1;
    } else if (forms_chains_) {
      place = place_in_chain(kernel, place.wave).value_or(place);
    }

    waves_[place.wave].links.push_back({&kernel, place.slices});
    last_wave_ = std::max(last_wave_, place.wave);
    // The parts of a sum over the batch are added up during the next wave.
    if (kernel.reduces_batch()) place = {place.wave + 1};
    for (const View& output : kernel.outputs) writes_[output.tensor] = place;
  }

  /// Moves the kernels out of the plan.
  std::vector<Phase> phases() && {
    std::vector<Phase> phases;
    int number = 0;
    for (const auto& [unused, wave] : waves_) {
      Phase single_kernels = {.wave = ++number};
      for (const std::vector<ChainLink>& chain : join_into_chains(wave.links, plan_)) {
        const int size = static_cast<int>(chain.size());
        if (size > 1) phases.push_back({.tiled = true, .runs = {{0, size}}, .wave = number, .slices = chain[0].slices});
        for (const ChainLink& link : chain)
          (size > 1 ? phases.back() : single_kernels).kernels.push_back(std::move(*link.kernel));
      }
      if (!single_kernels.kernels.empty()) phases.push_back(std::move(single_kernels));
    }
    return phases;
  }

 private:
  struct Place {
    int wave = 0;
    /// Those of its chain, or 0 if it is in none.
    int64_t slices = 0;
  };

  struct Wave {
    std::vector<ChainLink> links;
    std::set<int> chained_tensors;
  };

  /// The first wave after all that write the kernel's tensors, except in a chain with these slices.
  int earliest_wave(const Kernel& kernel, int64_t slices = 0) const {
    const auto is_large = [&](const View& view) {
      const TensorType& type = plan_.tensors[view.tensor].type;
      return type.shape.batched() || type.bytes() > kSmallResultBytes;
    };
    int wave =
        std::max(first_open_wave_, std::ranges::any_of(kernel.outputs, is_large) ? last_wave_ - kMaxWavesAhead : 0);
    kernel.for_each_tensor_view([&](const View& view) {
      const Place& write = writes_[view.tensor];
      wave = std::max(wave, write.wave + (slices != 0 && write.slices == slices ? 0 : 1));
    });
    return wave;
  }

  /// In the chain of one of its inputs if that is earlier than `own_wave`, and else at the head of a new one.
  std::optional<Place> place_in_chain(const Kernel& kernel, int own_wave) {
    Place place = {own_wave, choose_slices(kernel, plan_)};
    kernel.for_each_tensor_view([&](const View& view) {
      const int64_t slices = writes_[view.tensor].slices;
      if (slices == 0 || !fits_chain(kernel, plan_, slices)) return;
      if (const int wave = earliest_wave(kernel, slices); wave < place.wave) place = {wave, slices};
    });
    if (place.slices == 0) return std::nullopt;

    place.wave = std::max(place.wave, kFirstWaveOfChains);
    if (try_to_enter(kernel, place.wave)) return place;
    place.wave = std::max(place.wave + 1, last_wave_);
    return try_to_enter(kernel, place.wave) ? std::optional(place) : std::nullopt;
  }

  bool try_to_enter(const Kernel& kernel, int wave) {
    std::set<int> tensors = waves_.contains(wave) ? waves_[wave].chained_tensors : std::set<int>();
    kernel.for_each_tensor_view([&](const View& view) { tensors.insert(view.tensor); });
    if (std::ssize(tensors) > kMaxTensorsOfChains) return false;
    waves_[wave].chained_tensors = std::move(tensors);
    return true;
  }

  const Plan& plan_;
  /// Where sizes vary, chains would differ from one size to the next, and have to be compiled for each.
  bool forms_chains_;
  /// For each tensor, where it is complete.
  std::vector<Place> writes_;
  std::map<int, Wave> waves_;
  int last_wave_ = 0;
  /// Nothing moves to before a host kernel.
  int first_open_wave_ = 1;
};

}  // namespace

void form_waves(Plan& plan, const Limits& limits) {
  if (!limits.runs_waves) return;

  WaveSorter sorter(plan, limits);
  std::optional<Phase> commit;
  for (Phase& phase : plan.phases) {
    if (phase.commits) {
      commit = std::move(phase);
      continue;
    }
    for (Kernel& kernel : phase.kernels) sorter.add(kernel);
  }
  plan.phases = std::move(sorter).phases();

  // The kernels of a commit may run in any order.
  if (!commit) return;
  commit->wave = plan.phases.empty() ? 1 : plan.phases.back().wave + 1;
  plan.phases.push_back(*std::move(commit));
}

}  // namespace lazuli
