#include "lazuli/device/passes/forward_copies.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "lazuli/device/kernel/convolution.h"
#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/kernel/scalar.h"

namespace lazuli {
namespace {

bool is_widening(const Kernel& map) {
  return map.formula.size() == 2 && map.formula[0].opcode == Opcode::kLoad && is_narrow(map.formula[0].dtype);
}

/// Whether it fills a tensor with a value that depends on nothing but the batch size, as the factor of a mean does.
bool is_function_of_batch_size(const Kernel& kernel) {
  return kernel.kind == KernelKind::kMap && kernel.inputs.empty() && !kernel.outputs[0].accumulate &&
         is_dense(kernel.outputs[0], kernel);
}

/// Whether `kernel` does nothing but fill a whole tensor, with a constant or from one view of another tensor. A copy
/// may widen a narrow type on the way.
bool is_copy_or_fill(const Kernel& kernel, const std::vector<Usage>& usage) {
  if (kernel.kind != KernelKind::kMap || (kernel.formula.size() != 1 && !is_widening(kernel))) return false;

  const bool is_copy = !kernel.inputs.empty() && kernel.inputs[0].tensor != kPositions;
  const bool is_fill = kernel.formula[0].opcode == Opcode::kConstant;
  const View& output = kernel.outputs[0];
  const bool defines_tensor = usage[output.tensor].writers == 1 && !output.accumulate && is_dense(output, kernel);
  return (is_copy || is_fill) && defines_tensor;
}

/// The view of `copy`'s source that shows `reader` the same elements as `view` shows it of the copy.
///
/// The copy is dense, so a distance in it is a number whose digits are steps along the copy's axes, and those steps
/// lead somewhere in the source. The offset and each stride are translated in that way. The result is right only if
/// adding up the digits never carries from one axis into the next, so there is no such view if it might.
std::optional<View> compose_views(const Kernel& copy, const View& view, const Kernel& reader) {
  if (std::ranges::any_of(view.strides, [](int64_t stride) { return stride < 0; })) return std::nullopt;

  const View& source = copy.inputs[0];
  const Sizes& copy_strides = copy.outputs[0].strides;
  const int first_fixed_axis = copy.batched ? 1 : 0;

  // The highest coordinate that the reader reaches along each axis of the copy.
  Sizes reach(copy.rank(), 0);
  // Where `distance` elements of the copy lead in the source. The reader goes that distance up to `times` times.
  const auto translate = [&](int64_t distance, int64_t times) {
    int64_t translated = 0;
    for (int axis = first_fixed_axis; axis < copy.rank(); ++axis) {
      const int64_t steps = distance / copy_strides[axis];
      distance %= copy_strides[axis];
      reach[axis] += steps * times;
      translated += steps * source.strides[axis];
    }
    return translated;
  };

  View composed = source;
  composed.offset += translate(view.offset, 1);
  composed.strides.assign(reader.rank(), 0);
  if (copy.batched) composed.strides[0] = source.strides[0];
  for (int axis = reader.batched ? 1 : 0; axis < reader.rank(); ++axis) {
    composed.strides[axis] = translate(view.strides[axis], reader.extents[axis] - 1);
  }

  for (int axis = first_fixed_axis; axis < copy.rank(); ++axis) {
    const bool may_carry = reach[axis] >= copy.extents[axis];
    if (may_carry) return std::nullopt;
  }
  return composed;
}

/// Whether it is cheaper to put weights in order once than to read them through `composed` for every sample.
bool copy_pays_off(const Kernel& copy, const View& composed, const Kernel& reader) {
  if (copy.batched || !reader.batched) return false;

  // A matmul reads a matrix well either way round, but not a convolution's filter, which has more axes.
  if (reader.is_contraction()) return copy.rank() > 2;
  return composed.strides.back() > 1;
}

/// Whether a kernel has to read `view` element by element, since no axis has a run of adjacent ones.
bool is_scattered(const View& view, const Kernel& kernel) {
  constexpr int64_t kMinRun = 8;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if (view.strides[axis] == 1 && kernel.extents[axis] >= kMinRun) return false;
  }
  return kernel.rank() > 0 && view.strides.back() > 1 && kernel.extents.back() >= kMinRun;
}

/// A map whose views are all dense computes the same over any domain of its size. If it reads a copy that repeats its
/// source, and the domains are too different for compose_views, it takes the copy's domain.
void adopt_domain_of_repeat(Kernel& reader, const Kernel& copy) {
  if (reader.kind != KernelKind::kMap || reader.batched || copy.batched) return;

  const auto is_whole = [&](const View& view) { return is_dense(view, reader); };
  const bool has_only_dense_views = std::ranges::all_of(reader.inputs, is_whole) && is_whole(reader.outputs[0]);
  const bool has_same_size = Shape(reader.extents).elements() == Shape(copy.extents).elements();
  const bool copy_repeats = std::ranges::count(copy.inputs[0].strides, 0) > 0;
  if (!has_only_dense_views || !has_same_size || !copy_repeats) return;

  reader.extents = copy.extents;
  reader.for_each_view([&](View& view) { view.strides = copy.outputs[0].strides; });
}

/// Whether a convolution's views still have the form that lz_convolution describes. For that, its input must be a
/// tensor with one step along each spatial axis, of which the strides of both kinds of position are multiples.
bool has_convolution_form(const Kernel& kernel) {
  const lz_convolution& geometry = *kernel.convolution;
  if (kernel.kind == KernelKind::kConvolutionBackwardData) return true;

  const ConvolutionAxes axes(geometry);
  const Sizes& strides = kernel.inputs[0].strides;
  for (int i = 0; i < geometry.spatial_rank; ++i) {
    const int64_t per_output_position = strides[ConvolutionAxes::output_position(i)];
    const int64_t per_kernel_position = strides[axes.kernel_position(i)];
    const lz_spatial_axis& axis = geometry.axes[i];
    const int64_t step = per_kernel_position / axis.dilation;
    if (per_kernel_position != step * axis.dilation || per_output_position != step * axis.stride) return false;
  }
  return true;
}

/// Whether the back end takes a kernel with `view` in place of one of its inputs.
bool takes_with_input(Kernel kernel, size_t input, const View& view, const Limits& limits) {
  kernel.inputs[input] = view;
  return (!kernel.convolution || has_convolution_form(kernel)) && limits.takes(kernel);
}

/// Whether each input of `kernel` is read only where its view points. Indices and padding lead elsewhere.
bool stays_on_views(const Kernel& kernel) {
  if (kernel.convolution) return !is_padded(*kernel.convolution);
  return kernel.has_formula() || kernel.attention || kernel.kind == KernelKind::kMaxPoolBackward;
}

/// Lets one input of `reader`, which `copy` writes, read the copy's source if it can and should. It always should if
/// the back end packs that source once for all runs.
void forward_input(Kernel& reader, size_t input, const Kernel& copy, const Limits& limits, bool is_packed = false) {
  // A reshape moves no element, so any reader can keep its view.
  if (is_dense(copy.inputs[0], copy)) {
    reader.inputs[input].tensor = copy.inputs[0].tensor;
    reader.inputs[input].dtype = copy.inputs[0].dtype;
    return;
  }
  // The strides of a pool's maxima tell which axes are its windows.
  if (!stays_on_views(reader) || (reader.kind == KernelKind::kMaxPoolBackward && input == 1)) return;

  std::optional<View> composed = compose_views(copy, reader.inputs[input], reader);
  if (!composed) {
    adopt_domain_of_repeat(reader, copy);
    composed = compose_views(copy, reader.inputs[input], reader);
  }
  if (!composed || (copy_pays_off(copy, *composed, reader) && !is_widening(copy) && !is_packed)) return;

  // The windows of a pool, for instance, cut the rows of an image into pieces that are too short to transpose.
  const bool reads_vectors = limits.tiles && reader.has_formula() && !reader.is_contraction();
  if (reads_vectors && is_scattered(*composed, reader) && !is_scattered(copy.inputs[0], copy) &&
      copy.inputs[0].strides.back() > 1)
    return;

  if (reader.needs_consent() && !takes_with_input(reader, input, *composed, limits)) return;
  reader.inputs[input] = *std::move(composed);
}

/// Adds a cast to each load whose view has become narrow.
void widen_loads(Kernel& kernel) {
  const auto needs_cast = [&](const Instruction& instruction) {
    return instruction.opcode == Opcode::kLoad && instruction.dtype != kernel.inputs[instruction.input].dtype;
  };
  if (std::ranges::none_of(kernel.formula, needs_cast)) return;

  kernel = with_replaced_values(kernel, [&](Kernel& rewritten, int value) {
    const Instruction& instruction = kernel.formula[value];
    if (!needs_cast(instruction)) return kNoValue;
    const Scalar narrow(rewritten.formula, load(rewritten, kernel.inputs[instruction.input]));
    return cast(narrow, instruction.dtype).value();
  });
}

class CopyForwarding {
 public:
  CopyForwarding(const Plan& plan, const Limits& limits)
      : tensors_(plan.tensors),
        limits_(limits),
        usage_(count_usage(plan)),
        definitions_(plan.tensors.size()),
        is_checked_(plan.tensors.size()) {
    for (const Phase& phase : plan.phases) {
      for (const Kernel& kernel : phase.kernels) {
        if (kernel.kind == KernelKind::kCheckFinite) is_checked_[kernel.inputs[0].tensor] = true;
      }
    }
  }

  /// Kernels come in their order, so a chain of copies has been shortened by the time that its reader comes.
  void visit(Kernel& kernel) {
    const bool multiplies_narrow = kernel.kind == KernelKind::kMatmul && forward_narrow_factors(kernel);
    for (size_t input = 0; input < kernel.inputs.size() && !multiplies_narrow; ++input) {
      const Kernel* const definition = definition_of(kernel.inputs[input]);
      if (definition == nullptr || is_constant(kernel.inputs[input])) continue;
      if (!is_widening(*definition) || can_read_narrow(kernel, input, *definition))
        forward_input(kernel, input, *definition, limits_, kernel.is_contraction() && is_packed_once(*definition));
    }
    widen_loads(kernel);
    inline_constants(kernel);

    // Where a launch is costly, each reader had better compute such a value itself.
    const bool is_repeated =
        limits_.runs_waves && is_function_of_batch_size(kernel) && usage_[kernel.outputs[0].tensor].writers == 1;
    if (is_repeated || (is_copy_or_fill(kernel, usage_) && !is_better_than_source(kernel)))
      definitions_[kernel.outputs[0].tensor] = &kernel;
  }

 private:
  /// Lets a matmul read both of its inputs in their narrow type, if the back end multiplies that, and says so.
  bool forward_narrow_factors(Kernel& matmul) const {
    const std::array copies = {definition_of(matmul.inputs[0]), definition_of(matmul.inputs[1])};
    if (!std::ranges::all_of(copies, [](const Kernel* copy) { return copy != nullptr && is_widening(*copy); }))
      return false;

    Kernel narrow = matmul;
    for (size_t input = 0; input < copies.size(); ++input) forward_input(narrow, input, *copies[input], limits_);
    const DType dtype = narrow.inputs[0].dtype;
    if (!is_narrow(dtype) || narrow.inputs[1].dtype != dtype || !limits_.has_matmul_of(dtype)) return false;
    matmul = std::move(narrow);
    return true;
  }

  /// Whether one input of `reader` may be the narrow source of `widening`.
  bool can_read_narrow(const Kernel& reader, size_t input, const Kernel& widening) const {
    if (reader.has_formula() && !reader.is_contraction()) return true;
    if (const DType stored = widening.inputs[0].dtype; !is_float(stored))
      return is_integer(stored) && limits_.multiplies_bytes && reader.kind == KernelKind::kGather && input == 1;
    if (reader.kind == KernelKind::kMatmul)
      return limits_.widens_weights && !widening.batched && !is_narrow(reader.inputs[1 - input].dtype);
    const bool looks_up = reader.kind == KernelKind::kGather || reader.kind == KernelKind::kSpmm;
    return looks_up && input == 1 && limits_.has_narrow_source() && limits_.has(reader.kind);
  }

  bool is_packed_once(const Kernel& copy) const {
    const TensorInfo& source = tensors_[copy.inputs[0].tensor];
    return limits_.packs_weights && source.is_steady && source.role == TensorRole::kExternal;
  }

  /// A check cannot read through a transpose, so such a copy is made in any case, and it is quicker to read.
  bool is_better_than_source(const Kernel& copy) const {
    const bool transposes = !copy.inputs.empty() && copy.rank() > 0 && copy.inputs[0].strides.back() > 1;
    return transposes && is_checked_[copy.outputs[0].tensor];
  }

  const Kernel* definition_of(const View& view) const {
    return view.tensor == kPositions ? nullptr : definitions_[view.tensor];
  }

  bool is_constant(const View& view) const {
    const Kernel* const definition = definition_of(view);
    return definition != nullptr && definition->inputs.empty();
  }

  /// Replaces each load of a tensor that holds one constant with that constant.
  void inline_constants(Kernel& kernel) const {
    const auto reads_constant = [&](const View& input) { return is_constant(input); };
    if (!kernel.has_formula() || std::ranges::none_of(kernel.inputs, reads_constant)) return;

    kernel = with_replaced_values(kernel, [&](Kernel& rewritten, int value) {
      const Instruction& instruction = kernel.formula[value];
      if (instruction.opcode != Opcode::kLoad) return kNoValue;
      const View& input = kernel.inputs[instruction.input];
      if (!is_constant(input)) return kNoValue;
      const Kernel& fill = *definition_of(input);
      return append_formula(rewritten, fill, [](int) { return kNoValue; })[fill.results[0]];
    });
  }

  const std::vector<TensorInfo>& tensors_;
  const Limits& limits_;
  std::vector<Usage> usage_;
  /// For each tensor, the copy or fill that writes it, if one does.
  std::vector<const Kernel*> definitions_;
  std::vector<bool> is_checked_;
};

}  // namespace

void forward_copies(Plan& plan, const Limits& limits) {
  CopyForwarding forwarding(plan, limits);
  for (Phase& phase : plan.phases) {
    for (Kernel& kernel : phase.kernels) forwarding.visit(kernel);
  }
}

}  // namespace lazuli
