#include "lazuli/device/passes/align_domains.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "lazuli/device/kernel/kernel_editing.h"

namespace lazuli {
namespace {

/// A domain, as the number of points in its last axis, in its last two axes, and so on.
using BlockSizes = std::set<int64_t>;

void add_block_sizes(const Kernel& kernel, BlockSizes& blocks) {
  int64_t points = 1;
  for (int axis = kernel.rank() - 1; axis >= 0; --axis) blocks.insert(points *= kernel.extents[axis]);
}

bool is_a_domain(const BlockSizes& blocks) {
  const auto does_not_divide = [](int64_t inner, int64_t outer) { return outer % inner != 0; };
  return std::ssize(blocks) <= kMaxRank && std::ranges::adjacent_find(blocks, does_not_divide) == blocks.end();
}

/// Splits the axes of `kernel`, from the last one outwards, until it has all of `blocks`.
void split_into(const BlockSizes& blocks, Kernel& kernel) {
  int axis = kernel.rank() - 1;
  int64_t inner_points = 1;
  for (const int64_t points : blocks) {
    const int64_t extent = points / std::exchange(inner_points, points);
    if (kernel.extents[axis] == extent) {
      --axis;
      continue;
    }
    kernel.extents[axis] /= extent;
    kernel.extents.insert(kernel.extents.begin() + axis + 1, extent);
    kernel.for_each_view([&](View& view) {
      const int64_t stride = std::exchange(view.strides[axis], view.strides[axis] * extent);
      view.strides.insert(view.strides.begin() + axis + 1, stride);
    });
  }
}

using Neighbours = std::unordered_map<Kernel*, std::vector<Kernel*>>;

/// Links each map over weights with those that read all of its output in order.
Neighbours link_maps(Phase& phase) {
  Neighbours neighbours;
  std::unordered_map<int, Kernel*> writers;
  for (Kernel& kernel : phase.kernels) {
    const bool has_unit_axis = std::ranges::count(kernel.extents, 1) > 0;
    if (kernel.kind != KernelKind::kMap || kernel.batched || has_unit_axis) continue;
    for (const View& input : kernel.inputs) {
      const auto writer = writers.find(input.tensor);
      if (writer == writers.end() || !is_dense(input, kernel)) continue;
      if (Shape(writer->second->extents).elements() != Shape(kernel.extents).elements()) continue;
      neighbours[&kernel].push_back(writer->second);
      neighbours[writer->second].push_back(&kernel);
    }
    if (is_dense(kernel.outputs[0], kernel)) writers[kernel.outputs[0].tensor] = &kernel;
  }
  return neighbours;
}

}  // namespace

void align_domains(Plan& plan) {
  for (Phase& phase : plan.phases) {
    const Neighbours neighbours = link_maps(phase);
    std::unordered_set<const Kernel*> seen;
    for (Kernel& first : phase.kernels) {
      if (!neighbours.contains(&first) || !seen.insert(&first).second) continue;

      std::vector<Kernel*> linked = {&first};
      BlockSizes blocks;
      for (size_t next = 0; next < linked.size(); ++next) {
        add_block_sizes(*linked[next], blocks);
        for (Kernel* const neighbour : neighbours.at(linked[next])) {
          if (seen.insert(neighbour).second) linked.push_back(neighbour);
        }
      }
      if (!is_a_domain(blocks)) continue;
      for (Kernel* const kernel : linked) split_into(blocks, *kernel);
    }
  }
}

}  // namespace lazuli
