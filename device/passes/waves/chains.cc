#include "lazuli/device/passes/waves/chains.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace lazuli {
namespace {

/// For one slice: a few vectors of results for each thread of a group, and a few hundred terms.
constexpr int64_t kMaxResultsOfSlice = 4096;
constexpr int64_t kMaxPointsOfSlice = int64_t{1} << 18;
/// In a chain, a matmul reads its weights again for each row.
constexpr int64_t kMaxPointsOfMatmul = 4096;
/// Each group has a copy of a sum over the batch, which it goes through for each tile.
constexpr int64_t kMaxElementsOfSum = 2048;
constexpr int64_t kMaxElementsOfTable = 8192;

int64_t count_points(const Kernel& kernel, const View* moving = nullptr) {
  int64_t points = 1;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if (moving == nullptr || moving->strides[axis] != 0) points *= kernel.extents[axis];
  }
  return points;
}

/// Whether each slice of the kernel stays within the same slice of the view's tensor.
bool stays_in_slice(const View& view, const Kernel& kernel, const Plan& plan, int64_t slices) {
  const Shape& shape = plan.tensors[view.tensor].type.shape;
  if (!shape.batched()) return true;
  if (view.strides[0] * kernel.extents[0] != shape.elements()) return false;
  if (slices == 1) return true;

  int64_t lowest = view.offset;
  int64_t highest = view.offset;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    const int64_t reach = view.strides[axis] * (kernel.extents[axis] / (axis == 0 ? slices : 1) - 1);
    (reach < 0 ? lowest : highest) += reach;
  }
  return kernel.has_formula() && lowest >= 0 && highest < shape.elements() / slices;
}

bool can_sum_privately(const Kernel& kernel, const Plan& plan) {
  const TensorType& sum = plan.tensors[kernel.outputs[0].tensor].type;
  if (!is_float(sum.dtype) || kernel.combine != Opcode::kAdd) return false;
  if (kernel.kind == KernelKind::kSpmmTransposed)
    return kernel.extents[0] * kernel.extents[1] == 1 && sum.shape.elements() <= kMaxElementsOfTable;
  return kernel.kind == KernelKind::kReduce && sum.shape.elements() <= kMaxElementsOfSum;
}

/// Whether it is of a kind that needs only one pass, in a group's own threads.
bool has_simple_form(const Kernel& kernel, int64_t slices) {
  if (kernel.kind == KernelKind::kMatmul) return !kernel.gemm && count_points(kernel) / slices <= kMaxPointsOfMatmul;
  if (kernel.kind == KernelKind::kScatter) return count_points(kernel) == count_points(kernel, kernel.outputs.data());
  if (kernel.kind == KernelKind::kSpmmTransposed) return kernel.reduces_batch();
  return kernel.kind != KernelKind::kHost && !kernel.convolution && !kernel.attention;
}

}  // namespace

bool fits_chain(const Kernel& kernel, const Plan& plan, int64_t slices) {
  if (!kernel.batched || kernel.extents[0] % slices != 0 || !has_simple_form(kernel, slices)) return false;
  if (kernel.reduces_batch() && !can_sum_privately(kernel, plan)) return false;

  const bool sums_terms = !kernel.is_pointwise() && !kernel.is_check() && !kernel.reduces_batch();
  const int64_t results = count_points(kernel, sums_terms ? kernel.outputs.data() : nullptr);
  bool fits = results / slices <= kMaxResultsOfSlice && count_points(kernel) / slices <= kMaxPointsOfSlice;
  kernel.for_each_tensor_view(
      [&](const View& view) { fits &= !plan.is_on_demand(view) && stays_in_slice(view, kernel, plan, slices); });
  return fits;
}

int64_t choose_slices(const Kernel& kernel, const Plan& plan) {
  if (fits_chain(kernel, plan, 1)) return 1;
  return kernel.rank() > 1 && fits_chain(kernel, plan, kernel.extents[0]) ? kernel.extents[0] : 0;
}

std::vector<std::vector<ChainLink>> join_into_chains(std::span<const ChainLink> wave, const Plan& plan) {
  // A forest of disjoint sets, each of which has its first kernel as the root.
  std::vector<size_t> parents(wave.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root_of = [&](size_t index) {
    while (parents[index] != index) index = parents[index];
    return index;
  };

  std::map<std::pair<int, int64_t>, size_t> first_users;
  for (size_t index = 0; index < wave.size(); ++index) {
    if (wave[index].slices == 0) continue;
    wave[index].kernel->for_each_tensor_view([&](const View& view) {
      if (!plan.tensors[view.tensor].type.shape.batched()) return;
      const size_t other = root_of(first_users.try_emplace({view.tensor, wave[index].slices}, index).first->second);
      const size_t own = root_of(index);
      parents[std::max(own, other)] = std::min(own, other);
    });
  }

  std::vector<std::vector<ChainLink>> chains(wave.size());
  for (size_t index = 0; index < wave.size(); ++index) chains[root_of(index)].push_back(wave[index]);
  std::erase_if(chains, [](const auto& chain) { return chain.empty(); });
  return chains;
}

}  // namespace lazuli
