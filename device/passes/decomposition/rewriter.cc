#include "lazuli/device/passes/decomposition/rewriter.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "lazuli/device/kernel/kernel_editing.h"

namespace lazuli {

View Rewriter::temporary(DType dtype, const Axes& axes) {
  View view = {.tensor = static_cast<int>(plan_.tensors.size()), .dtype = dtype, .strides = Sizes(original_.rank(), 0)};
  int64_t elements = 1;
  for (const int axis : std::views::reverse(axes)) {
    view.strides[axis] = elements;
    elements *= original_.extents[axis];
  }

  const bool batched = original_.batched && view.strides[0] != 0;
  plan_.tensors.push_back({.type = {dtype, batched ? Shape{kBatch, elements} : Shape{elements}}});
  return view;
}

Kernel Rewriter::like_original(KernelKind kind, std::vector<View> inputs, const View& output) const {
  return {.kind = kind,
          .batched = original_.batched,
          .extents = original_.extents,
          .inputs = std::move(inputs),
          .outputs = {output},
          .index_limit = original_.index_limit,
          .index_step = kind == KernelKind::kGather || kind == KernelKind::kScatter ? original_.index_step : 0,
          .steps = original_.steps};
}

Kernel Rewriter::with_formula(KernelKind kind, const std::vector<View>& inputs, const View& output, Body body) const {
  Kernel kernel = like_original(kind, {}, output);
  write_formula(kernel, inputs, body);
  return kernel;
}

void Rewriter::copy(const View& from, const View& to, const Axes& axes) {
  Kernel kernel = with_formula(KernelKind::kMap, {from}, to, [](auto inputs) { return inputs[0]; });
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    if (std::ranges::find(axes, axis) != axes.end()) continue;
    kernel.extents[axis] = 1;
    if (axis == 0) kernel.batched = false;
  }
  append(std::move(kernel));
}

void Rewriter::append(Kernel kernel) {
  drop_unit_axes(kernel);
  kernels_.push_back(std::move(kernel));
}

}  // namespace lazuli
