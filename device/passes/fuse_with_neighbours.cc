// Joins what fuse_into_consumers leaves apart: the branches of a fork, and a loss with its gradient.
#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/passes/merging.h"
#include "lazuli/device/passes/passes.h"

namespace lazuli {
namespace {

/// For a tensor, the position of a kernel in its phase.
using Positions = std::unordered_map<int, int>;

int position_in(const Positions& positions, const View& view) {
  const auto found = positions.find(view.tensor);
  return found == positions.end() ? -1 : found->second;
}

/// Whether `kernel` could run point by point with `host`, given all that `host` writes.
bool can_follow(const Kernel& kernel, const Kernel& host, const std::vector<Usage>& usage) {
  return is_pointwise(host) && same_domain(host, kernel) && std::ranges::all_of(host.outputs, [&](const View& written) {
           const auto conflicts = [&](const View& read) {
             return read.tensor == written.tensor && (read != written || usage[read.tensor].writers > 1);
           };
           return std::ranges::none_of(kernel.inputs, conflicts) &&
                  std::ranges::find(kernel.outputs, written.tensor, &View::tensor) == kernel.outputs.end();
         });
}

void fuse_neighbours_in(Phase& phase, const std::vector<Usage>& usage, const Limits& limits) {
  std::vector<Kernel> fused;
  Positions last_writers;
  Positions last_visitors;  // The last pointwise kernel to read or write every element.
  for (Kernel& kernel : phase.kernels) {
    int earliest = 0;
    int host = -1;
    for (const View& input : kernel.inputs) {
      earliest = std::max(earliest, position_in(last_writers, input));
      if (is_dense(input, kernel)) host = std::max(host, position_in(last_visitors, input));
    }
    for (const View& output : kernel.outputs) earliest = std::max(earliest, position_in(last_writers, output));

    int position = static_cast<int>(fused.size());
    if (is_pointwise(kernel) && host >= earliest && can_follow(kernel, fused[host], usage)) {
      Kernel merged = merge(std::array<const Kernel*, 2>{&fused[host], &kernel});
      if (within_limits(merged, limits)) {
        fused[host] = std::move(merged);
        position = host;
      }
    }
    for (const View& output : kernel.outputs) last_writers[output.tensor] = position;
    for (const auto* views : {&kernel.inputs, &kernel.outputs}) {
      for (const View& view : *views) {
        if (is_pointwise(kernel) && is_dense(view, kernel)) last_visitors[view.tensor] = position;
      }
    }
    if (position != host) fused.push_back(std::move(kernel));
  }
  phase.kernels = std::move(fused);
}

}  // namespace

void fuse_with_neighbours(Plan& plan, const Limits& limits) {
  const std::vector<Usage> usage = count_usage(plan);
  for (Phase& phase : plan.phases) fuse_neighbours_in(phase, usage, limits);
}

}  // namespace lazuli
