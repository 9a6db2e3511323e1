// Highway has its own dispatch, but that needs its shared library, which spends milliseconds calibrating a clock when
// it loads. So the instruction set is chosen here.
#include "lazuli/backends/cpu/instruction_set.h"

namespace lazuli::cpu {
namespace {

bool processor_has([[maybe_unused]] InstructionSet set) {
#if defined(__x86_64__)
  __builtin_cpu_init();
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  if (set == InstructionSet::kSse4) return __builtin_cpu_supports("sse4.2");
  if (set == InstructionSet::kAvx2) return has_avx2;
  if (set == InstructionSet::kAvx512) {
    return has_avx2 && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw");
  }
#endif
  return true;
}

/// Removes the loops whose instructions only some processors of their instruction set have.
void remove_missing_extensions([[maybe_unused]] Primitives& table) {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx512bf16")) table.bf16_gemm = {};
  if (!__builtin_cpu_supports("avx512vnni")) table.vnni_byte_gemm = {};
#endif
}

}  // namespace

std::vector<InstructionSet> usable_instruction_sets() {
  using enum InstructionSet;
  std::vector<InstructionSet> sets = {kAvx512, kAvx2, kSse4, kNeon, kBaseline};
  std::erase_if(sets, [](InstructionSet set) { return row_primitives(set) == nullptr || !processor_has(set); });
  return sets;
}

Primitives primitives_for(InstructionSet set) {
  Primitives table{};
  for (const auto filler_for :
       {elementwise_primitives, accumulator_primitives, row_primitives, matmul_primitives, zero_skipping_primitives,
        byte_matmul_primitives, block_scaled_matmul_primitives, winograd_primitives, doubles_primitives,
        attention_primitives, pool_primitives, depthwise_primitives, sparse_primitives, narrow_primitives}) {
    const TableFiller fill_in = filler_for(set);
    fill_in(&table);
  }
  remove_missing_extensions(table);
  return table;
}

}  // namespace lazuli::cpu
