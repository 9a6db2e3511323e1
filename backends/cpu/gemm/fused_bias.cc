#include "lazuli/backends/cpu/gemm/fused_bias.h"

#include <algorithm>

namespace lazuli::cpu {

FusedBias find_fused_bias(const Kernel& kernel, const MatmulRoles& roles) {
  const Formula& formula = kernel.formula;
  const int matmul = matmul_value(kernel);
  const FusedBias no_bias = {matmul};

  // The micro-kernel has one addend, and an output that accumulates takes it.
  if (kernel.outputs[0].accumulate || roles.columns == kNoAxis) return no_bias;

  const auto reads_matmul = [&](const Instruction& user) { return std::ranges::count(user.operands(), matmul) > 0; };
  const bool is_stored = std::ranges::count(kernel.results, matmul) > 0;
  if (is_stored || std::ranges::count_if(formula, reads_matmul) != 1) return no_bias;

  const auto sum = std::ranges::find_if(formula, reads_matmul);
  if (sum->opcode != Opcode::kAdd) return no_bias;
  const Instruction& bias = formula[sum->slots[0] == matmul ? sum->slots[1] : sum->slots[0]];
  if (bias.opcode != Opcode::kLoad) return no_bias;

  const Strides strides(kernel);
  const bool has_adjacent_columns = strides(bias.input, roles.columns) == 1;
  // A worker's share may cut any row axis. So with several, the rows are evenly spaced only if they are all the same.
  const auto is_broadcast = [&](int axis) { return strides(bias.input, axis) == 0; };
  const bool is_evenly_spaced = roles.rows.size() == 1 || std::ranges::all_of(roles.rows, is_broadcast);
  if (!has_adjacent_columns || !is_evenly_spaced) return no_bias;

  return {static_cast<int>(sum - formula.begin()), bias.input};
}

}  // namespace lazuli::cpu
