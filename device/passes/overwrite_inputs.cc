#include "lazuli/device/passes/overwrite_inputs.h"

#include <algorithm>

#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/passes/accesses.h"

namespace lazuli {
namespace {

void replace_tensor(Kernel& kernel, int from, int to) {
  kernel.for_each_view([=](View& view) { view.tensor = view.tensor == from ? to : view.tensor; });
}

class InputOverwriting {
 public:
  explicit InputOverwriting(Plan& plan) : plan_(plan), accesses_(find_accesses(plan)) {}

  void visit(Kernel& map, const Phase& phase) {
    if (map.kind != KernelKind::kMap || map.guard) return;
    for (const View& output : map.outputs) {
      const TensorRole role = plan_.tensors[output.tensor].role;
      if (role == TensorRole::kExternal || !is_whole(output.tensor, map) || output.accumulate) continue;
      if (accesses_[output.tensor].writers.size() > 1) continue;

      // Of several, the oldest is likeliest to have memory for as long as the output needs it.
      const bool is_result = role == TensorRole::kResult;
      std::optional<int> oldest;
      for (const View& input : map.inputs) {
        if (!can_overwrite(input, map) || (is_result && is_written_in(phase, input.tensor))) continue;
        oldest = std::min(oldest.value_or(input.tensor), input.tensor);
      }
      if (oldest) is_result ? move_into_result(*oldest, output.tensor) : rename(output.tensor, *oldest);
    }
  }

 private:
  bool is_written_in(const Phase& phase, int tensor) const {
    const Kernel* const writer = accesses_[tensor].writers.back();
    return std::ranges::any_of(phase.kernels, [=](const Kernel& kernel) { return &kernel == writer; });
  }

  bool is_whole(int tensor, const Kernel& map) const {
    const TensorInfo& info = plan_.tensors[tensor];
    bool is_covered = info.type.shape.batched() && info.type.shape.elements() == Shape(map.extents).elements();
    map.for_each_tensor_view([&](const View& view) { is_covered &= view.tensor != tensor || is_dense(view, map); });
    return is_covered && info.type.dtype == DType::kF32;
  }

  bool can_overwrite(const View& input, const Kernel& map) const {
    const bool is_temporary = input.tensor != kPositions && plan_.tensors[input.tensor].role == TensorRole::kTemporary;
    if (!is_temporary || !is_whole(input.tensor, map)) return false;
    const Accesses& accesses = accesses_[input.tensor];
    // What is computed on demand reads its sources later than its own kernel stands.
    const auto reads_later = [&](const Kernel* reader) {
      return !reader->outputs.empty() && plan_.is_on_demand(reader->outputs[0]);
    };
    return !accesses.readers.empty() && accesses.readers.back() == &map && accesses.writers.back() != &map &&
           std::ranges::none_of(accesses.readers, reads_later);
  }

  void rename(int from, int to) {
    accesses_[to] = std::move(accesses_[from]);
    for (const auto* kernels : {&accesses_[to].writers, &accesses_[to].readers}) {
      for (Kernel* kernel : *kernels) replace_tensor(*kernel, from, to);
    }
  }

  /// It looks at all kernels, since accesses_ has only those since the temporary was last overwritten.
  void move_into_result(int temporary, int result) {
    for (Phase& phase : plan_.phases) {
      for (Kernel& kernel : phase.kernels) replace_tensor(kernel, temporary, result);
    }
  }

  Plan& plan_;
  std::vector<Accesses> accesses_;
};

}  // namespace

void overwrite_inputs(Plan& plan) {
  InputOverwriting overwriting(plan);
  for (Phase& phase : plan.phases) {
    if (!phase.tiled) continue;
    for (Kernel& kernel : phase.kernels) overwriting.visit(kernel, phase);
  }
}

}  // namespace lazuli
