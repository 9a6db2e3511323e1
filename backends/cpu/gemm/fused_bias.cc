#include "lazuli/backends/cpu/gemm/matmul_addend.h"

#include <algorithm>

namespace lazuli::cpu {

Addend find_addend(const Kernel& kernel, const MatmulRoles& roles, int64_t lanes) {
  const Formula& formula = kernel.formula;
  const auto product = product_value(kernel);
  const auto reads_product = [&](const Instruction& reader) {
    return std::ranges::count(reader.operands(), product) > 0;
  };
  const auto sum = std::ranges::find_if(formula, reads_product);
  if (std::ranges::count_if(formula, reads_product) != 1 || std::ranges::count(kernel.results, product) > 0 ||
      sum->opcode != Opcode::kAdd || kernel.outputs[0].accumulate) {
    return {product};
  }
  const Instruction& other = formula[sum->slots[sum->slots[0] == product ? 1 : 0]];
  if (other.opcode != Opcode::kLoad || roles.columns == kNoAxis) return {product};

  const Strides strides(kernel);
  const bool has_whole_vectors = strides(other.input, roles.columns) == 1 && kernel.extents[roles.columns] % lanes == 0;
  // A worker's share may cut any row axis, so several are evenly spaced only if none moves the view.
  const auto stays = [&](int axis) { return strides(other.input, axis) == 0; };
  const bool is_even = roles.rows.size() == 1 || std::ranges::all_of(roles.rows, stays);
  return has_whole_vectors && is_even ? Addend{static_cast<int>(sum - formula.begin()), other.input} : Addend{product};
}

}  // namespace lazuli::cpu
