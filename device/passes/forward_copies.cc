#include <algorithm>
#include <optional>

#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/passes/passes.h"

namespace lazuli {
namespace {

/// The view of `copy`'s source that shows `reader` what `view` shows it of the copy, if there is one. There is none
/// when a step along one of the reader's axes can carry from one axis of the copy into the next.
std::optional<View> through(const Kernel& copy, const View& view, const Kernel& reader) {
  if (std::ranges::any_of(view.strides, [](int64_t stride) { return stride < 0; })) return std::nullopt;
  const View& source = copy.inputs[0];
  const int first_axis = copy.batched ? 1 : 0;
  Sizes reach(copy.rank(), 0);
  // Where `distance` elements of the copy lead in the source, when that step is taken `times` times.
  const auto translate = [&](int64_t distance, int64_t times) {
    int64_t translated = 0;
    for (int axis = first_axis; axis < copy.rank(); ++axis) {
      const int64_t steps = distance / copy.outputs[0].strides[axis];
      distance %= copy.outputs[0].strides[axis];
      reach[axis] += steps * times;
      translated += steps * source.strides[axis];
    }
    return translated;
  };

  View result = source;
  result.offset += translate(view.offset, 1);
  result.strides.assign(reader.rank(), 0);
  if (copy.batched) result.strides[0] = source.strides[0];
  for (int axis = reader.batched ? 1 : 0; axis < reader.rank(); ++axis) {
    result.strides[axis] = translate(view.strides[axis], reader.extents[axis] - 1);
  }
  for (int axis = first_axis; axis < copy.rank(); ++axis) {
    if (reach[axis] >= copy.extents[axis]) return std::nullopt;
  }
  return result;
}

/// Whether `kernel` does nothing but fill a whole tensor, with a constant or from one view.
bool is_trivial(const Kernel& kernel, const std::vector<Usage>& usage) {
  if (kernel.kind != KernelKind::kMap || kernel.formula.size() != 1) return false;
  const View& output = kernel.outputs[0];
  const bool from_tensor = !kernel.inputs.empty() && kernel.inputs[0].tensor != kPositions;
  return (from_tensor || kernel.formula[0].opcode == Opcode::kConstant) && usage[output.tensor].writers == 1 &&
         !output.accumulate && is_dense(output, kernel);
}

/// Whether each sample would gather `forwarded` element by element, where the copy does that once. A product reads a
/// matrix well either way round, but not filters.
bool repays_itself(const Kernel& copy, const View& forwarded, const Kernel& reader) {
  if (copy.batched || !reader.batched) return false;
  return reader.kind == KernelKind::kMatmul ? copy.rank() > 2 : forwarded.strides.back() > 1;
}

/// A map of whole weights has no use for its own axes. Taking those of a repeat that it reads lets it read the source.
void take_domain_of_repeat(Kernel& reader, const Kernel& copy) {
  const auto is_whole = [&](const View& view) { return is_dense(view, reader); };
  const auto points = [](const Kernel& kernel) { return Shape(kernel.extents).elements(); };
  if (reader.kind != KernelKind::kMap || reader.batched || copy.batched || points(reader) != points(copy) ||
      std::ranges::count(copy.inputs[0].strides, 0) == 0 || !std::ranges::all_of(reader.inputs, is_whole) ||
      !is_whole(reader.outputs[0])) {
    return;
  }
  reader.extents = copy.extents;
  for (View& input : reader.inputs) input.strides = copy.outputs[0].strides;
  reader.outputs[0].strides = copy.outputs[0].strides;
}

}  // namespace

void forward_copies(Plan& plan) {
  const std::vector<Usage> usage = count_usage(plan);
  std::vector<const Kernel*> trivial_writers(plan.tensors.size());
  const auto writer_of = [&](const View& view) {
    return view.tensor == kPositions ? nullptr : trivial_writers[view.tensor];
  };
  const auto is_constant = [&](const View& view) {
    return writer_of(view) != nullptr && writer_of(view)->inputs.empty();
  };

  for (Kernel& kernel : plan.phases[0].kernels) {
    for (View& input : kernel.inputs) {
      const Kernel* copy = writer_of(input);
      if (copy == nullptr || is_constant(input)) continue;
      if (is_dense(copy->inputs[0], *copy)) {
        input.tensor = copy->inputs[0].tensor;
      } else if (kernel.has_formula()) {  // Indexed kernels reach beyond their views.
        if (!through(*copy, input, kernel)) take_domain_of_repeat(kernel, *copy);
        const std::optional<View> forwarded = through(*copy, input, kernel);
        if (forwarded && !repays_itself(*copy, *forwarded, kernel)) input = *forwarded;
      }
    }
    if (kernel.has_formula() && std::ranges::any_of(kernel.inputs, is_constant)) {
      kernel = with_replaced_values(kernel, [&](Kernel& rewritten, int value) {
        const Instruction& instruction = kernel.formula[value];
        if (instruction.opcode != Opcode::kLoad || !is_constant(kernel.inputs[instruction.input])) return kNoValue;
        return rewritten.formula.add(writer_of(kernel.inputs[instruction.input])->formula[0]);
      });
    }
    if (is_trivial(kernel, usage)) trivial_writers[kernel.outputs[0].tensor] = &kernel;
  }
}

}  // namespace lazuli
