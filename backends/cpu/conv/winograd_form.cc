#include "lazuli/backends/cpu/conv/winograd_form.h"

#include <algorithm>

namespace lazuli::cpu {
namespace {

constexpr int64_t kFewestChannels = 32;
/// With more, reading the transformed filters for a small image takes longer than the products save.
constexpr int64_t kMaxChannelPairs = int64_t{512} * 512;
/// Along each axis. With fewer, too much of the last patch is wasted.
constexpr int64_t kFewestPlaces = 4;

/// An axis that the image and the filters share.
struct WindowAxis {
  int64_t extent;
  int64_t image_stride;
  int64_t filters_stride;
};

std::optional<WinogradForm> with_views(const Kernel& kernel, WinogradForm form) {
  const Strides strides(kernel);
  std::vector<WindowAxis> window;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    const auto moves = [&](int view) { return strides(view, axis) != 0; };
    const bool is_fixed = axis > 0 || !kernel.batched;
    if (moves(form.image) && moves(form.features) && !moves(form.filters)) {
      form.place_axes.push_back(axis);
    } else if (is_fixed && moves(form.image) && moves(form.filters) && !moves(form.features)) {
      window.push_back({kernel.extents[axis], strides(form.image, axis), strides(form.filters, axis)});
    } else if (is_fixed && !moves(form.image) && moves(form.filters) && form.filter_axis == kNoAxis) {
      form.filter_axis = axis;
    } else {
      return std::nullopt;
    }
  }
  // Where the filters are dense, the taps across have been merged with the channels.
  if (window.size() == 2 && window[1].extent % 3 == 0) {
    const auto [extent, image_stride, filters_stride] = window[1];
    window[1] = {3, extent / 3 * image_stride, extent / 3 * filters_stride};
    window.push_back({extent / 3, image_stride, filters_stride});
  }
  if (window.size() != 3 || window[2].image_stride != 1 || form.place_axes.size() < 2) return std::nullopt;
  form.channels = window[2].extent;
  form.channel_stride = window[2].filters_stride;

  for (int i = 0; i < 2; ++i) {
    const int axis = form.place_axes[form.place_axes.size() - 2 + i];
    const auto [taps, image_stride, filters_stride] = window[i];
    const bool goes_back = image_stride == -strides(form.image, axis);
    if (taps != 3 || kernel.extents[axis] < kFewestPlaces) return std::nullopt;
    if (!goes_back && image_stride != strides(form.image, axis)) return std::nullopt;
    form.tap_strides[i] = goes_back ? -filters_stride : filters_stride;
    form.image_start += goes_back ? 2 * image_stride : 0;
    form.filters_start += goes_back ? 2 * filters_stride : 0;
  }
  return form;
}

bool is_worth_it(const Kernel& kernel, const WinogradForm& form) {
  const auto is_wide = [](int64_t count) { return count >= kFewestChannels && count % kMaxLanes == 0; };
  const int64_t filters = typical_extent(kernel, form.filter_axis);
  return is_wide(form.channels) && is_wide(filters) && form.channels * filters <= kMaxChannelPairs &&
         Strides(kernel)(form.features, form.filter_axis) == 1;
}

}  // namespace

std::optional<WinogradForm> find_winograd_form(const Kernel& kernel) {
  if (kernel.kind != KernelKind::kMatmul || kernel.uses(DType::kF64)) return std::nullopt;
  const auto output = static_cast<int>(kernel.inputs.size());
  const bool is_bare = kernel.results.size() == 1 && kernel.formula[kernel.results[0]].opcode == Opcode::kProduct;
  for (const int image : {0, 1}) {
    std::optional<WinogradForm> form = with_views(kernel, {image, 1 - image, output});
    if (!form && is_bare) form = with_views(kernel, {image, output, 1 - image});
    if (form && is_worth_it(kernel, *form)) return form;
  }
  return std::nullopt;
}

}  // namespace lazuli::cpu
