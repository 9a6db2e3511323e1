#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>
#include <utility>

#include "lazuli/device/passes/merging.h"
#include "lazuli/device/passes/passes.h"

namespace lazuli {
namespace {

/// `matmul` with `map` as its epilogue, if the map reads the product point by point.
std::optional<Kernel> with_epilogue(const Kernel& matmul, Kernel map) {
  const View& product = matmul.outputs[0];
  for (int axis = 0; axis < matmul.rank(); ++axis) {
    if (product.strides[axis] != 0) continue;
    if (axis > map.rank()) return std::nullopt;
    map.extents.insert(map.extents.begin() + axis, matmul.extents[axis]);
    for (auto* views : {&map.inputs, &map.outputs}) {
      for (View& view : *views) view.strides.insert(view.strides.begin() + axis, 0);
    }
  }
  const auto reads_otherwise = [&](const View& input) { return input.tensor == product.tensor && input != product; };
  if (!same_domain(matmul, map) || std::ranges::any_of(map.inputs, reads_otherwise)) return std::nullopt;
  return merge(std::array<const Kernel*, 2>{&matmul, &map});
}

void fuse_epilogues_in(Phase& phase, const std::vector<Usage>& usage, const Limits& limits) {
  std::unordered_map<int, Kernel*> unread_products;
  for (Kernel& kernel : phase.kernels) {
    const bool is_plain_product = kernel.kind == KernelKind::kMatmul && !kernel.reduces_batch() && !kernel.gemm;
    for (const View& input : std::vector(kernel.inputs)) {
      const auto found = unread_products.find(input.tensor);
      if (found == unread_products.end()) continue;
      Kernel& matmul = *found->second;
      unread_products.erase(found);
      if (kernel.kind != KernelKind::kMap || kernel.uses(DType::kF64) || matmul.uses(DType::kF64)) continue;
      if (std::optional<Kernel> fused = with_epilogue(matmul, kernel); fused && within_limits(*fused, limits)) {
        kernel = *std::move(fused);
        matmul.outputs.clear();  // It is dead now.
      }
    }
    if (is_plain_product && usage[kernel.outputs[0].tensor].writers == 1) {
      unread_products[kernel.outputs[0].tensor] = &kernel;
    }
  }
}

}  // namespace

void fuse_epilogues(Plan& plan, const Limits& limits) {
  const std::vector<Usage> usage = count_usage(plan);
  for (Phase& phase : plan.phases) fuse_epilogues_in(phase, usage, limits);
}

}  // namespace lazuli
