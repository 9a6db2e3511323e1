// A linear scan. The instructions that vary by element run in the order of their numbers, so the register of one is
// free after the last instruction that reads it. The others run at other times, and keep a register to themselves.
#include "lazuli/backends/cpu/elementwise/registers.h"

#include <vector>

namespace lazuli::cpu {
namespace {

/// For each instruction, the last one that reads it. The result of a reduce kernel outlives them all.
std::vector<int> find_last_uses(const Bytecode& code) {
  const int count = static_cast<int>(code.instructions.size());
  std::vector<int> last_uses(count, count);
  for (int reader = 0; reader < count; ++reader) {
    for (const int source : code.instructions[reader].sources) {
      if (source != kNoValue && source != code.result) last_uses[source] = reader;
    }
  }
  return last_uses;
}

/// Whether some instruction after `position` reads a load of `tensor`.
bool is_read_after(int position, int tensor, const Kernel& kernel, const Bytecode& code,
                   const std::vector<int>& last_uses) {
  for (size_t i = 0; i < code.instructions.size(); ++i) {
    const VectorInstruction& load = code.instructions[i];
    const bool loads_tensor = load.kind == VectorInstruction::Kind::kLoad && kernel.inputs[load.view].tensor == tensor;
    if (loads_tensor && last_uses[i] > position) return true;
  }
  return false;
}

/// A loop can write its result straight to the output, unless the kernel updates that tensor in place and still needs
/// its old values.
void choose_direct_stores(const Kernel& kernel, const std::vector<int>& last_uses, Bytecode& code) {
  using enum VectorInstruction::Kind;
  for (const VectorInstruction& store : code.instructions) {
    if (store.kind != kStore || store.varies != Varies::kByElement || is_narrow(store.stored_as)) continue;

    const VectorInstruction& source = code.instructions[store.sources[0]];
    const int producer = source.kind == kReload ? source.sources[0] : store.sources[0];
    if (code.instructions[producer].kind != kCompute) continue;

    const int tensor = kernel.outputs[store.view - kernel.inputs.size()].tensor;
    if (!is_read_after(producer, tensor, kernel, code, last_uses)) code.instructions[producer].view = store.view;
  }
}

bool can_share_register(const VectorInstruction& instruction) {
  return instruction.varies == Varies::kByElement && !instruction.is_reloaded;
}

int64_t register_floats_for(const VectorInstruction& instruction, const Kernel& kernel) {
  if (instruction.varies == Varies::kNever) return kMaxLanes;
  if (!instruction.is_reloaded) return kRegisterFloats;

  // It holds all pieces of a long row, side by side.
  const int64_t whole_pieces = kernel.extents.back() / kChunkElements;
  return whole_pieces * kChunkElements + kRegisterFloats;
}

}  // namespace

void allocate_registers(const Kernel& kernel, Bytecode& code) {
  const std::vector<int> last_uses = find_last_uses(code);
  choose_direct_stores(kernel, last_uses, code);

  std::vector<int64_t> free_registers;
  for (int i = 0; i < std::ssize(code.instructions); ++i) {
    VectorInstruction& instruction = code.instructions[i];
    if (instruction.kind == VectorInstruction::Kind::kStore) break;  // The stores come last, and have no results.

    // Its own sources are freed first, since a loop may write over them.
    for (int earlier = 0; earlier < i; ++earlier) {
      const VectorInstruction& source = code.instructions[earlier];
      if (last_uses[earlier] == i && can_share_register(source)) free_registers.push_back(source.register_offset);
    }

    if (can_share_register(instruction) && !free_registers.empty()) {
      instruction.register_offset = free_registers.back();
      free_registers.pop_back();
    } else {
      instruction.register_offset = code.register_floats;
      code.register_floats += register_floats_for(instruction, kernel);
    }
  }
}

}  // namespace lazuli::cpu
