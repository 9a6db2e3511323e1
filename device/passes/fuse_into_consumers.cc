// The pass walks the kernels from the last to the first, so that a whole tree of maps grows into the kernel at its
// root. It only gathers groups as it goes, and merges each of them once at the end, which keeps it linear.
#include "lazuli/device/passes/fuse_into_consumers.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/passes/merging.h"

namespace lazuli {
namespace {

/// Kernels that will become one, which stands where the last of them stood.
class FusionGroup {
 public:
  explicit FusionGroup(const Kernel& root) : members_{&root}, instructions_(instruction_count(root)) {
    for (const View& input : root.inputs) inputs_.push_back(&input);
  }

  /// Adds `producer` if it may join. It `is_stored` if its output is needed outside the group too.
  bool try_add(const Kernel& producer, bool is_stored, const Limits& limits) {
    const Kernel& root = *members_[0];
    const bool is_prologue = root.kind == KernelKind::kReduce && producer.kind == KernelKind::kMap && !is_stored;
    if (!same_domain(root, producer) || !(root.is_pointwise() || is_prologue)) return false;
    if (!run_at_one_speed(root, producer, limits)) return false;

    std::optional<std::vector<const View*>> inputs = inputs_with(producer);
    if (!inputs) return false;

    const int outputs = outputs_ + (is_stored ? 1 : 0);
    const int instructions = instructions_ + instruction_count(producer);
    if (instructions > limits.instructions || std::ssize(*inputs) + outputs > limits.views) return false;

    members_.push_back(&producer);
    inputs_ = *std::move(inputs);
    outputs_ = outputs;
    instructions_ = instructions;
    return true;
  }

  Kernel merged() const {
    Kernel kernel = merge(std::vector(members_.rbegin(), members_.rend()));
    if (kernel.kind == KernelKind::kReduce) {
      // It has one output, and nothing else reads those of its producers.
      kernel.outputs.erase(kernel.outputs.begin(), kernel.outputs.end() - 1);
      kernel.results.erase(kernel.results.begin(), kernel.results.end() - 1);
      prune(kernel);
    }
    return kernel;
  }

 private:
  /// What the group would read with `producer` in it. Nothing if a member reads its output at other points.
  std::optional<std::vector<const View*>> inputs_with(const Kernel& producer) const {
    const View& produced = producer.outputs[0];
    std::vector<const View*> inputs;
    for (const View* input : inputs_) {
      if (input->tensor != produced.tensor) {
        inputs.push_back(input);
      } else if (*input != produced) {
        return std::nullopt;
      }
    }

    for (const View& input : producer.inputs) {
      const bool is_new = std::ranges::none_of(inputs, [&](const View* known) { return *known == input; });
      if (is_new) inputs.push_back(&input);
    }
    return inputs;
  }

  std::vector<const Kernel*> members_;  ///< From the last to the first.
  std::vector<const View*> inputs_;     ///< What the members read from outside the group.
  int outputs_ = 1;
  int instructions_;
};

/// The positions of the first and the last group that read a tensor.
struct ReaderRange {
  int first = -1;
  int last = -1;

  bool empty() const { return first < 0; }

  void include(int position) {
    first = empty() ? position : std::min(first, position);
    last = std::max(last, position);
  }
};

void fuse_into_consumers_in(Phase& phase, const Plan& plan, const std::vector<Usage>& usage, const Limits& limits) {
  // A group has the position of its root. The other positions stay empty.
  std::vector<std::optional<FusionGroup>> groups(phase.kernels.size());
  std::vector<ReaderRange> readers(plan.tensors.size());

  // Puts a kernel into the group of its first reader, or else into a new one, and returns that group's position.
  const auto place_kernel = [&](int index) {
    const Kernel& kernel = phase.kernels[index];
    if (kernel.is_pointwise()) {
      const int tensor = kernel.outputs[0].tensor;
      const ReaderRange range = readers[tensor];
      const bool is_stored = range.first != range.last || plan.tensors[tensor].role != TensorRole::kTemporary;
      const bool can_move = usage[tensor].writers == 1 && !range.empty();
      if (can_move && groups[range.first]->try_add(kernel, is_stored, limits)) return range.first;
    }
    groups[index].emplace(kernel);
    return index;
  };

  for (int index = static_cast<int>(phase.kernels.size()) - 1; index >= 0; --index) {
    const int position = place_kernel(index);
    for (const View& input : phase.kernels[index].inputs) {
      if (input.tensor != kPositions) readers[input.tensor].include(position);
    }
  }

  std::vector<Kernel> fused;
  for (const std::optional<FusionGroup>& group : groups) {
    if (group) fused.push_back(group->merged());
  }
  phase.kernels = std::move(fused);
}

}  // namespace

void fuse_into_consumers(Plan& plan, const Limits& limits) {
  const std::vector<Usage> usage = count_usage(plan);
  for (Phase& phase : plan.phases) fuse_into_consumers_in(phase, plan, usage, limits);
}

}  // namespace lazuli
