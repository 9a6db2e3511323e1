#include "lazuli/device/passes/skip_absent_rows.h"

#include <algorithm>
#include <set>

#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/passes/accesses.h"
#include "lazuli/device/passes/compute_rows_on_demand.h"

namespace lazuli {
namespace {

/// The input that `value` of the kernel's formula loads, or null if it is no load.
const View* view_loaded_by(const Kernel& kernel, int value) {
  const Instruction& instruction = kernel.formula[value];
  return instruction.opcode == Opcode::kLoad ? &kernel.inputs[instruction.input] : nullptr;
}

bool is_constant_of(const Kernel& kernel, int value, double constant) {
  return kernel.formula[value].opcode == Opcode::kConstant && kernel.formula[value].constant == constant;
}

class AbsentRowSkipper {
 public:
  explicit AbsentRowSkipper(Plan& plan) : plan_(plan), accesses_(find_accesses(plan)) {}

  void visit(Kernel& update) const {
    if (update.kind != KernelKind::kMap) return;
    const auto gradient = std::ranges::find_if(update.inputs, [&](const View& in) { return plan_.is_on_demand(in); });
    if (gradient == update.inputs.end()) return;

    Kernel unmasked = update;
    for (size_t i = 0; i < update.outputs.size(); ++i) {
      // where(count == 0, the output's old value, its new one)
      const Instruction& select = update.formula[update.results[i]];
      if (select.opcode != Opcode::kWhere) return;
      const auto [is_absent, old_value, new_value] = select.slots;
      const View* const old_view = view_loaded_by(update, old_value);
      if (old_view == nullptr || *old_view != update.outputs[i] || !tests_absence(update, is_absent, *gradient)) return;
      unmasked.results[i] = new_value;
    }

    prune(unmasked);
    const bool reads_gradient = std::ranges::count(unmasked.inputs, *gradient) > 0;
    if (!reads_gradient || !std::ranges::all_of(unmasked.inputs, has_rows_to_gather)) return;
    unmasked.skips_absent_rows = true;
    update = std::move(unmasked);
  }

 private:
  /// Whether `value` is true in exactly those rows of `gradient` that no index names.
  bool tests_absence(const Kernel& update, int value, const View& gradient) const {
    const Instruction& test = update.formula[value];
    if (test.opcode != Opcode::kEqual || !is_constant_of(update, test.slots[1], 0)) return false;
    const View* const count = view_loaded_by(update, test.slots[0]);
    if (count == nullptr || count->tensor == kPositions) return false;

    const bool is_same_along_row = count->strides[2] == 0 || update.extents[2] == 1;
    const bool has_one_for_each_row =
        update.extents[0] == 1 && count->offset == 0 && count->strides[1] == 1 && is_same_along_row;
    const auto counts_entries = [&](const Kernel* writer) {
      return writer->kind == KernelKind::kSpmmTransposed && writer->index_step == 1 && writer->inputs.size() == 2 &&
             holds_ones(writer->inputs[1].tensor);
    };
    return has_one_for_each_row && std::ranges::all_of(accesses_[count->tensor].writers, counts_entries) &&
           indices_behind(count->tensor) == indices_behind(gradient.tensor);
  }

  bool holds_ones(int tensor) const {
    const std::vector<Kernel*>& writers = accesses_[tensor].writers;
    return writers.size() == 1 && writers[0]->kind == KernelKind::kMap && writers[0]->outputs.size() == 1 &&
           is_constant_of(*writers[0], writers[0]->results[0], 1);
  }

  /// The indices of the transposed SpMMs that write `tensor`. Indices that have been stacked count as their parts.
  std::set<int> indices_behind(int tensor) const {
    std::set<int> indices;
    for (const Kernel* writer : accesses_[tensor].writers) {
      const std::vector<int> parts = parts_of(writer->inputs[0].tensor);
      indices.insert(parts.begin(), parts.end());
      if (parts.empty()) indices.insert(writer->inputs[0].tensor);
    }
    return indices;
  }

  /// The tensors whose whole copies make up `tensor`, or none if that is not how it is made.
  std::vector<int> parts_of(int tensor) const {
    std::vector<int> parts;
    int64_t elements = 0;
    for (const Kernel* copy : accesses_[tensor].writers) {
      if (copy->kind != KernelKind::kMap || copy->outputs.size() != 1) return {};
      const View* const part = view_loaded_by(*copy, copy->results[0]);
      if (part == nullptr || part->tensor == kPositions || !is_dense(*part, *copy)) return {};
      if (Shape(copy->extents).elements() != plan_.tensors[part->tensor].type.shape.elements()) return {};
      parts.push_back(part->tensor);
      elements += Shape(copy->extents).elements();
    }
    return parts.size() > 1 && elements == plan_.tensors[tensor].type.shape.elements() ? parts : std::vector<int>();
  }

  const Plan& plan_;
  std::vector<Accesses> accesses_;
};

}  // namespace

void skip_absent_rows(Plan& plan) {
  if (plan.phases.empty() || !plan.phases.back().commits) return;
  const AbsentRowSkipper skipper(plan);
  for (Kernel& kernel : plan.phases.back().kernels) skipper.visit(kernel);
}

}  // namespace lazuli
