#include "lazuli/device/passes/fuse_with_neighbours.h"

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>
#include <utility>

#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/passes/merging.h"

namespace lazuli {
namespace {

/// Whether `kernel` can run point by point right after `host`. For that it must not write a tensor that the host
/// writes, and may read one only at the same point, and only if the host writes all of it.
bool can_follow(const Kernel& kernel, const Kernel& host, const std::vector<Usage>& usage) {
  if (!host.is_pointwise() || !same_domain(host, kernel)) return false;

  for (const View& written : host.outputs) {
    const bool has_other_writers = usage[written.tensor].writers > 1;
    for (const View& input : kernel.inputs) {
      if (input.tensor == written.tensor && (input != written || has_other_writers)) return false;
    }
    for (const View& output : kernel.outputs) {
      if (output.tensor == written.tensor) return false;
    }
  }
  return true;
}

/// Builds the new kernels of one phase, from the old ones in their order.
class NeighbourFusion {
 public:
  NeighbourFusion(const std::vector<Usage>& usage, const Limits& limits) : usage_(usage), limits_(limits) {}

  void add(Kernel kernel) {
    const std::optional<int> host = try_to_merge(kernel);
    note_accesses(kernel, host.value_or(static_cast<int>(fused_.size())));
    if (!host) fused_.push_back(std::move(kernel));
  }

  std::vector<Kernel> kernels() && { return std::move(fused_); }

 private:
  /// For a tensor, a position in `fused_`.
  using Positions = std::unordered_map<int, int>;
  static constexpr int kNowhere = -1;

  static int position_in(const Positions& positions, const View& view) {
    const auto found = positions.find(view.tensor);
    return found == positions.end() ? kNowhere : found->second;
  }

  /// Merges `kernel` into the last kernel that went through one of its inputs, if it may, and returns that position.
  std::optional<int> try_to_merge(const Kernel& kernel) {
    if (!kernel.is_pointwise()) return std::nullopt;

    int host = kNowhere;
    for (const View& input : kernel.inputs) {
      if (is_dense(input, kernel)) host = std::max(host, position_in(last_visitors_, input));
    }

    // It cannot move to before a kernel that writes one of its tensors.
    int earliest = 0;
    kernel.for_each_tensor_view(
        [&](const View& view) { earliest = std::max(earliest, position_in(last_writers_, view)); });
    if (host < earliest || !can_follow(kernel, fused_[host], usage_)) return std::nullopt;
    if (!run_at_one_speed(kernel, fused_[host], limits_)) return std::nullopt;

    Kernel merged = merge(std::array<const Kernel*, 2>{&fused_[host], &kernel});
    if (!within_limits(merged, limits_)) return std::nullopt;
    fused_[host] = std::move(merged);
    return host;
  }

  void note_accesses(const Kernel& kernel, int position) {
    for (const View& output : kernel.outputs) last_writers_[output.tensor] = position;

    // An update that joined the map which makes its checked gradient could no longer be left for the commit.
    const bool checks_weights = kernel.kind == KernelKind::kCheckFinite && !kernel.batched;
    if (checks_weights && Shape(kernel.extents).elements() > 1) last_visitors_.erase(kernel.inputs[0].tensor);
    if (!kernel.is_pointwise()) return;

    for (const auto* views : {&kernel.inputs, &kernel.outputs}) {
      for (const View& view : *views) {
        if (is_dense(view, kernel)) last_visitors_[view.tensor] = position;
      }
    }
  }

  const std::vector<Usage>& usage_;
  const Limits& limits_;
  std::vector<Kernel> fused_;
  Positions last_writers_;
  /// The last map or row kernel that read or wrote every element of a tensor.
  Positions last_visitors_;
};

}  // namespace

void fuse_with_neighbours(Plan& plan, const Limits& limits) {
  const std::vector<Usage> usage = count_usage(plan);
  for (Phase& phase : plan.phases) {
    NeighbourFusion fusion(usage, limits);
    for (Kernel& kernel : phase.kernels) fusion.add(std::move(kernel));
    phase.kernels = std::move(fusion).kernels();
  }
}

}  // namespace lazuli
