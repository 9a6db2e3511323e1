#include "lazuli/device/kernel/kernel_editing.h"

#include <algorithm>
#include <utility>

namespace lazuli {
namespace {

/// How many of the first inputs are not loads of the formula: the two factors of a contraction.
int fixed_inputs(const Kernel& kernel) { return kernel.is_contraction() ? 2 : 0; }

/// `kernel` with an empty formula.
Kernel without_formula(const Kernel& kernel) {
  Kernel empty = kernel;
  empty.formula = {};
  empty.inputs.resize(fixed_inputs(kernel));
  return empty;
}

/// Adds one value of `from`'s formula to `to`. `renamed` says what the earlier values have become there.
int copy_value(Kernel& to, const Kernel& from, int value, std::span<const int> renamed) {
  const Instruction& instruction = from.formula[value];
  if (instruction.opcode == Opcode::kLoad) return load(to, from.inputs[instruction.input]);
  return to.formula.add_renamed(instruction, renamed);
}

void erase_axis(Kernel& kernel, int axis) {
  kernel.extents.erase(kernel.extents.begin() + axis);
  kernel.for_each_view([axis](View& view) { view.strides.erase(view.strides.begin() + axis); });
}

/// Whether plugin.h gives each axis of the domain a meaning, so that none may be dropped or merged.
bool has_fixed_axes(const Kernel& kernel) {
  return kernel.is_sparse() || kernel.kind == KernelKind::kGroupedMatmul ||
         kernel.kind == KernelKind::kBlockScaledMatmul || kernel.is_check() || kernel.gemm || kernel.convolution ||
         kernel.attention;
}

/// For each value of the formula, whether a result depends on it.
std::vector<bool> find_needed_values(const Kernel& kernel) {
  std::vector<bool> needed(kernel.formula.size());
  for (const int result : kernel.results) needed[result] = true;
  for (int value = kernel.formula.size() - 1; value >= 0; --value) {
    if (!needed[value]) continue;
    for (const int operand : kernel.formula[value].operands()) needed[operand] = true;
  }
  return needed;
}

/// Whether a row kernel does something that a map cannot.
bool needs_rows(const Kernel& kernel) {
  const auto reduces = [](const Instruction& instruction) { return reduces_row(instruction.opcode); };
  const auto is_written_once_a_row = [](const View& output) { return output.strides.back() == 0; };
  return std::ranges::any_of(kernel.formula, reduces) || std::ranges::any_of(kernel.outputs, is_written_once_a_row);
}

}  // namespace

int load(Kernel& kernel, const View& view) {
  const auto found = std::find(kernel.inputs.begin() + fixed_inputs(kernel), kernel.inputs.end(), view);
  const int input = static_cast<int>(found - kernel.inputs.begin());
  if (found == kernel.inputs.end()) kernel.inputs.push_back(view);
  return kernel.formula.add_load(input, view.dtype);
}

void write_formula(Kernel& kernel, const std::vector<View>& inputs,
                   absl::FunctionRef<Scalar(std::span<const Scalar> inputs)> body) {
  const DType result = kernel.outputs[0].dtype;
  kernel.inputs = inputs;
  const DType widest_float = kernel.uses(DType::kF64) ? DType::kF64 : DType::kF32;
  kernel.formula = Formula(is_float(result) ? widened(result) : widest_float);

  std::vector<Scalar> loads;
  loads.reserve(inputs.size());
  for (int input = 0; input < std::ssize(inputs); ++input) {
    loads.emplace_back(kernel.formula, kernel.formula.add_load(input, inputs[input].dtype));
  }
  kernel.results = {body(loads).value_in(kernel.formula, result)};
}

std::vector<int> append_formula(Kernel& to, const Kernel& from, absl::FunctionRef<int(int value)> replace) {
  std::vector<int> renamed(from.formula.size());
  for (int value = 0; value < from.formula.size(); ++value) {
    renamed[value] = replace(value);
    if (renamed[value] == kNoValue) renamed[value] = copy_value(to, from, value, renamed);
  }
  return renamed;
}

Kernel with_replaced_values(const Kernel& kernel, absl::FunctionRef<int(Kernel& rewritten, int value)> replace) {
  Kernel rewritten = without_formula(kernel);
  const std::vector<int> renamed = append_formula(rewritten, kernel, [&](int v) { return replace(rewritten, v); });
  for (int& result : rewritten.results) result = renamed[result];
  prune(rewritten);
  return rewritten;
}

void prune(Kernel& kernel) {
  const std::vector<bool> needed = find_needed_values(kernel);
  if (std::ranges::count(needed, false) == 0) return;

  Kernel pruned = without_formula(kernel);
  std::vector<int> renamed(kernel.formula.size(), kNoValue);
  for (int value = 0; value < kernel.formula.size(); ++value) {
    if (needed[value]) renamed[value] = copy_value(pruned, kernel, value, renamed);
  }
  for (int& result : pruned.results) result = renamed[result];

  if (pruned.kind == KernelKind::kRow && !needs_rows(pruned)) pruned.kind = KernelKind::kMap;
  kernel = std::move(pruned);
}

void drop_unit_axes(Kernel& kernel) {
  if (has_fixed_axes(kernel)) return;
  for (int axis = kernel.rank() - 1; axis >= (kernel.batched ? 1 : 0); --axis) {
    if (kernel.extents[axis] == 1) erase_axis(kernel, axis);
  }
}

void merge_axes(Kernel& kernel) {
  if (has_fixed_axes(kernel)) return;

  // The last axis of a row kernel is the row, which has to stay as it is.
  const int innermost = kernel.rank() - (kernel.kind == KernelKind::kRow ? 2 : 1);
  for (int inner = innermost; inner > 0; --inner) {
    const auto continues = [&](const View& view) {
      return view.strides[inner - 1] == view.strides[inner] * kernel.extents[inner];
    };
    if (!std::ranges::all_of(kernel.inputs, continues) || !std::ranges::all_of(kernel.outputs, continues)) continue;
    kernel.extents[inner] *= kernel.extents[inner - 1];
    erase_axis(kernel, inner - 1);
  }
}

bool is_dense(const View& view, const Kernel& kernel) {
  int64_t stride = 1;
  for (int axis = kernel.rank() - 1; axis >= 0; --axis) {
    if (view.strides[axis] != stride) return false;
    stride *= kernel.extents[axis];
  }
  return view.offset == 0;
}

}  // namespace lazuli
