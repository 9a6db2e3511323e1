// Where the steps of strip code put their results. Steps that vary by element run in the order of their numbers.
#include <algorithm>

#include "lazuli/backends/cpu/elementwise/bytecode.h"

namespace lazuli::cpu {
namespace {

std::vector<int> find_last_uses(const Bytecode& code) {
  const int count = static_cast<int>(code.steps.size());
  std::vector<int> last_uses(count, count);
  for (int i = 0; i < count; ++i) {
    for (const int source : code.steps[i].sources) {
      if (source != kNoValue && source != code.result) last_uses[source] = i;
    }
  }
  return last_uses;
}

/// A result can be computed straight into its output, unless that is state which a later step still reads.
void choose_direct_stores(const Kernel& kernel, const std::vector<int>& last_uses,
                          std::vector<VectorInstruction>& steps) {
  using enum VectorInstruction::Kind;
  for (const VectorInstruction& store : steps) {
    if (store.kind != kStore || store.varies != Varies::kByElement) continue;
    const VectorInstruction& source = steps[store.sources[0]];
    const int producer = source.kind == kRecall ? source.sources[0] : store.sources[0];
    const int tensor = kernel.outputs[store.view - kernel.inputs.size()].tensor;
    bool is_free = steps[producer].kind == kCompute;
    for (size_t i = 0; i < steps.size(); ++i) {
      const bool reads_it = steps[i].kind == kLoad && kernel.inputs[steps[i].view].tensor == tensor;
      if (reads_it && last_uses[i] > producer) is_free = false;
    }
    if (is_free) steps[producer].view = store.view;
  }
}

}  // namespace

void allocate_registers(const Kernel& kernel, Bytecode& code) {
  const std::vector<int> last_uses = find_last_uses(code);
  choose_direct_stores(kernel, last_uses, code.steps);

  const auto shares_home = [](const VectorInstruction& step) {
    return step.varies == Varies::kByElement && !step.is_recalled;
  };
  std::vector<int64_t> unused;
  for (int i = 0; i < std::ssize(code.steps); ++i) {
    // A loop may write over its own sources.
    for (int earlier = 0; earlier < i; ++earlier) {
      if (last_uses[earlier] == i && shares_home(code.steps[earlier])) unused.push_back(code.steps[earlier].home);
    }
    VectorInstruction& step = code.steps[i];
    if (step.kind == VectorInstruction::Kind::kStore) break;
    if (shares_home(step) && !unused.empty()) {
      step.home = unused.back();
      unused.pop_back();
      continue;
    }
    step.home = code.register_floats;
    code.register_floats += step.varies == Varies::kNever ? kMaxLanes : kRegisterFloats;
    if (step.is_recalled) code.register_floats += kernel.extents.back() / kStripElements * kStripElements;
  }
}

}  // namespace lazuli::cpu
