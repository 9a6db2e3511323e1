#include "lazuli/device/passes/fuse_epilogues.h"

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>
#include <utility>

#include "lazuli/device/passes/merging.h"

namespace lazuli {
namespace {

bool can_have_epilogue(const Kernel& kernel, const Limits& limits) {
  const bool is_strided_matmul = kernel.kind == KernelKind::kMatmul && !kernel.gemm;
  const bool is_convolution = kernel.kind == KernelKind::kConvolution && limits.has_convolution_epilogue();
  return (is_strided_matmul || is_convolution) && !kernel.reduces_batch() && !kernel.uses_64_bits();
}

/// `map` over the domain of `contraction`, if its own is that domain without the axes that are summed. Nor does it have
/// the axes of extent 1, which a convolution keeps.
std::optional<Kernel> over_domain_of(const Kernel& contraction, Kernel map) {
  const View& sums = contraction.outputs[0];
  for (int axis = 0; axis < contraction.rank(); ++axis) {
    const bool is_summed = sums.strides[axis] == 0;
    const bool is_batch = axis == 0 && contraction.batched;
    const bool is_unit = contraction.extents[axis] == 1 && !is_batch;
    if (!is_summed && !is_unit) continue;
    if (axis > map.rank()) return std::nullopt;

    // No view moves along the new axis. Each gets the stride that the sums have there, so that it can equal their view.
    map.extents.insert(map.extents.begin() + axis, contraction.extents[axis]);
    map.for_each_view([&](View& view) { view.strides.insert(view.strides.begin() + axis, sums.strides[axis]); });
  }
  return same_domain(contraction, map) ? std::optional(std::move(map)) : std::nullopt;
}

/// `contraction` with `reader` as its epilogue, if that is a map which reads the sums point by point.
std::optional<Kernel> with_epilogue(const Kernel& contraction, const Kernel& reader, const Limits& limits) {
  if (reader.kind != KernelKind::kMap || reader.uses_64_bits()) return std::nullopt;
  const std::optional<Kernel> map = over_domain_of(contraction, reader);
  if (!map) return std::nullopt;

  const View& sums = contraction.outputs[0];
  const auto reads_other_points = [&](const View& input) { return input.tensor == sums.tensor && input != sums; };
  if (std::ranges::any_of(map->inputs, reads_other_points)) return std::nullopt;

  Kernel fused = merge(std::array{&contraction, &*map});
  if (!within_limits(fused, limits) || !limits.takes(fused)) return std::nullopt;
  return fused;
}

void fuse_epilogues_in(Phase& phase, const std::vector<Usage>& usage, const Limits& limits) {
  // The contractions that no kernel has read yet, by their output tensor.
  std::unordered_map<int, Kernel*> unread;
  for (Kernel& kernel : phase.kernels) {
    const bool is_candidate = can_have_epilogue(kernel, limits) && usage[kernel.outputs[0].tensor].writers == 1;

    for (const View& input : std::vector(kernel.inputs)) {
      const auto entry = unread.extract(input.tensor);
      if (entry.empty()) continue;

      // The fused kernel stands where the map stood, since only there are the map's other inputs sure to be ready. The
      // contraction is left without outputs, for remove-dead-kernels.
      Kernel& contraction = *entry.mapped();
      if (std::optional<Kernel> fused = with_epilogue(contraction, kernel, limits)) {
        kernel = *std::move(fused);
        contraction.outputs.clear();
      }
    }

    if (is_candidate) unread[kernel.outputs[0].tensor] = &kernel;
  }
}

}  // namespace

void fuse_epilogues(Plan& plan, const Limits& limits) {
  const std::vector<Usage> usage = count_usage(plan);
  for (Phase& phase : plan.phases) fuse_epilogues_in(phase, usage, limits);
}

}  // namespace lazuli
