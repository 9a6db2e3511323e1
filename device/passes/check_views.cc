// A user's operation chooses its own views, and no back end checks them as it runs.
#include <initializer_list>

#include "lazuli/base/status.h"
#include "lazuli/device/passes/passes.h"

namespace lazuli {
namespace {

/// In doubles, so that no stride overflows.
bool stays_within(const View& view, const Kernel& kernel, const Shape& shape, int64_t batch) {
  auto lowest = static_cast<double>(view.offset);
  double highest = lowest;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    const double reach = static_cast<double>(view.strides[axis]) * static_cast<double>(kernel.extent(axis, batch) - 1);
    (reach < 0 ? lowest : highest) += reach;
  }
  return lowest >= 0 && highest < static_cast<double>(shape.elements(batch));
}

absl::Status check_view(const View& view, const Kernel& kernel, const Plan& plan) {
  if (std::ssize(view.strides) != kernel.rank()) return invalid("a view needs a stride for each axis of its domain");
  if (view.tensor == kPositions) return absl::OkStatus();

  // Both ends of a view move in proportion to the batch. So it is enough that it fits the smallest one, and that each
  // further sample moves it by no more than the tensor grows.
  const int64_t smallest_batch = kernel.batched ? 1 : 0;
  const TensorType& type = plan.tensors[view.tensor].type;
  const double growth = type.shape.batched() ? static_cast<double>(type.shape.elements()) : 0;
  const double move =
      kernel.batched ? static_cast<double>(view.strides[0]) * static_cast<double>(kernel.extents[0]) : 0;
  if (stays_within(view, kernel, type.shape, smallest_batch) && move >= 0 && move <= growth) return absl::OkStatus();
  return invalid("a view reaches outside its tensor, which is %s", type.to_string());
}

}  // namespace

absl::Status check_views(const Kernel& kernel, const Plan& plan) {
  if (!kernel.has_formula()) return absl::OkStatus();
  for (const auto* views : {&kernel.inputs, &kernel.outputs}) {
    for (const View& view : *views) LZ_RETURN_IF_ERROR(check_view(view, kernel, plan));
  }
  return absl::OkStatus();
}

}  // namespace lazuli
