#include "lazuli/device/passes/write_through_transposes.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/passes/accesses.h"

namespace lazuli {
namespace {

/// An axis of the source of a copy.
struct MovedAxis {
  int64_t extent;
  int64_t new_stride;
};

/// By their strides in the source. There are none unless `kernel` copies each element of one whole tensor to another,
/// and keeps the last axis last.
std::map<int64_t, MovedAxis> find_moved_axes(const Kernel& kernel, const Plan& plan) {
  if (kernel.kind != KernelKind::kMap || kernel.formula.size() != 1 || kernel.inputs.size() != 1) return {};
  const View& from = kernel.inputs[0];
  const View& to = kernel.outputs[0];
  if (from.tensor == kPositions || from.offset != 0 || to.accumulate || !is_dense(to, kernel)) return {};
  if (kernel.rank() < 2 || from.strides.back() != 1) return {};

  std::map<int64_t, MovedAxis> axes;
  for (int axis = 0; axis < kernel.rank(); ++axis) axes[from.strides[axis]] = {kernel.extents[axis], to.strides[axis]};
  int64_t covered = 1;
  for (const auto& [stride, axis] : axes) covered = stride == covered ? covered * axis.extent : -1;
  const bool is_whole = covered == plan.tensors[from.tensor].type.shape.elements() && std::ssize(axes) == kernel.rank();
  return is_whole ? axes : std::map<int64_t, MovedAxis>();
}

/// `attention` with its views of the copy's source turned into views of its target.
std::optional<Kernel> redirected(Kernel attention, const Kernel& copy, const std::map<int64_t, MovedAxis>& axes) {
  bool is_possible = attention.attention.has_value();
  attention.for_each_view([&](View& view) {
    if (view.tensor != copy.inputs[0].tensor) return;
    view.tensor = copy.outputs[0].tensor;
    is_possible &= view.offset == 0;
    for (int axis = 0; axis < attention.rank(); ++axis) {
      if (view.strides[axis] == 0 || attention.extent(axis, /*batch=*/2) == 1) continue;
      const auto moved = axes.find(view.strides[axis]);
      is_possible &= moved != axes.end() && moved->second.extent == attention.extents[axis];
      if (is_possible) view.strides[axis] = moved->second.new_stride;
    }
  });
  return is_possible ? std::optional(std::move(attention)) : std::nullopt;
}

}  // namespace

void write_through_transposes(Plan& plan, const Limits& limits) {
  const std::vector<Accesses> accesses = find_accesses(plan);
  for (Phase& phase : plan.phases) {
    for (Kernel& copy : phase.kernels) {
      const std::map<int64_t, MovedAxis> axes = find_moved_axes(copy, plan);
      if (axes.empty()) continue;
      const Accesses& source = accesses[copy.inputs[0].tensor];
      const bool is_temporary = plan.tensors[copy.inputs[0].tensor].role == TensorRole::kTemporary;
      if (!is_temporary || source.writers.size() != 1 || accesses[copy.outputs[0].tensor].writers.size() != 1) continue;

      // All other kernels that use the source have to follow it.
      std::vector<Kernel*> users = source.readers;
      std::ranges::replace(users, &copy, source.writers[0]);
      std::vector<Kernel> rewritten;
      for (const Kernel* const user : users) {
        std::optional<Kernel> kernel = redirected(*user, copy, axes);
        if (kernel && limits.takes(*kernel)) rewritten.push_back(*std::move(kernel));
      }
      if (rewritten.size() != users.size()) continue;
      for (size_t i = 0; i < users.size(); ++i) *users[i] = std::move(rewritten[i]);
      copy.outputs.clear();
    }
    std::erase_if(phase.kernels, [](const Kernel& kernel) { return kernel.has_formula() && kernel.outputs.empty(); });
  }
}

}  // namespace lazuli
