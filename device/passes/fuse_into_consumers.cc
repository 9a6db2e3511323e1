// Walks the kernels from the last to the first, so that a whole tree of maps grows into the kernel at its root.
#include <algorithm>
#include <utility>

#include "lazuli/device/passes/merging.h"
#include "lazuli/device/passes/passes.h"

namespace lazuli {
namespace {

/// Kernels that will become one, where the last of them stands.
struct Group {
  std::vector<const Kernel*> members;  ///< From the last to the first.
  std::vector<const View*> inputs;     ///< What the members read from outside.
  int outputs = 0;
  int instructions = 0;
};

/// Of the groups that read a tensor, the positions of the first and the last.
struct Readers {
  int first = -1;
  int last = -1;
};

/// Adds `producer` to `group` if it may join. It is `stored` if its output is needed outside the group too.
bool try_join(Group& group, const Kernel& producer, bool stored, const Limits& limits) {
  const Kernel& root = *group.members[0];
  const bool reducible = root.kind == KernelKind::kReduce && producer.kind == KernelKind::kMap && !stored;
  if (!same_domain(root, producer) || !(is_pointwise(root) || reducible)) return false;

  std::vector<const View*> inputs;
  for (const View* input : group.inputs) {
    if (input->tensor != producer.outputs[0].tensor) {
      inputs.push_back(input);
    } else if (*input != producer.outputs[0]) {
      return false;
    }
  }
  for (const View& input : producer.inputs) {
    if (std::ranges::none_of(inputs, [&](const View* known) { return *known == input; })) inputs.push_back(&input);
  }
  const int outputs = group.outputs + (stored ? 1 : 0);
  const int instructions = group.instructions + instruction_count(producer);
  if (instructions > limits.instructions || std::ssize(inputs) + outputs > limits.views) return false;

  group.members.push_back(&producer);
  group.inputs = std::move(inputs);
  group.outputs = outputs;
  group.instructions = instructions;
  return true;
}

Group group_of(const Kernel& kernel) {
  Group group{.members = {&kernel}, .outputs = 1, .instructions = instruction_count(kernel)};
  for (const View& input : kernel.inputs) group.inputs.push_back(&input);
  return group;
}

}  // namespace

void fuse_into_consumers(Plan& plan, const Limits& limits) {
  const std::vector<Usage> usage = count_usage(plan);
  for (Phase& phase : plan.phases) {
    std::vector<Group> groups(phase.kernels.size());
    std::vector<Readers> readers(plan.tensors.size());
    for (int index = static_cast<int>(phase.kernels.size()) - 1; index >= 0; --index) {
      const Kernel& kernel = phase.kernels[index];
      int position = index;
      if (is_pointwise(kernel) && usage[kernel.outputs[0].tensor].writers == 1) {
        const int tensor = kernel.outputs[0].tensor;
        const auto [first, last] = readers[tensor];
        const bool stored = first != last || plan.tensors[tensor].role != TensorRole::kTemporary;
        if (first >= 0 && try_join(groups[first], kernel, stored, limits)) position = first;
      }
      if (position == index) groups[index] = group_of(kernel);
      for (const View& input : kernel.inputs) {
        if (input.tensor == kPositions) continue;
        Readers& known = readers[input.tensor];
        known = {known.first < 0 ? position : std::min(known.first, position), std::max(known.last, position)};
      }
    }

    std::vector<Kernel> fused;
    for (Group& group : groups) {
      std::ranges::reverse(group.members);
      if (!group.members.empty()) fused.push_back(merge(group.members));
    }
    phase.kernels = std::move(fused);
  }
}

}  // namespace lazuli
