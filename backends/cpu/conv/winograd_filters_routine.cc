// A convolution's gradient by the filters, with Winograd's method. Each term of the filters is a sum over the patches,
// of that term of the image times that of the features.
#include "lazuli/backends/cpu/conv/winograd_routine.h"
#include "lazuli/backends/cpu/gemm/matmul_routine.h"
#include "lazuli/backends/cpu/runtime/blocks.h"

namespace lazuli::cpu {
namespace {

class FiltersRoutine final : public WinogradRoutine {
 public:
  FiltersRoutine(const Kernel& kernel, const Primitives& simd, const WinogradForm& form)
      : WinogradRoutine(kernel, simd, form, /*block_patches=*/72), direct_(make_matmul_routine(kernel, simd)) {}

  int64_t scratch_bytes() const override {
    const int64_t sums = divide_up(kernel_.extents[form_.filter_axis], kBlockFilters) * filter_terms_.floats();
    const int64_t floats = image_terms_.floats() + feature_terms_.floats() + sums;
    return std::max(floats * int64_t{sizeof(float)}, direct_->scratch_bytes());
  }

  /// Only the filters can be divided.
  std::optional<Grain> grain(int axis) const override {
    return axis == form_.filter_axis ? Grain{.unit = kMaxLanes, .least = 2 * kMaxLanes} : Grain{.least = INT64_MAX};
  }

  void run(const Call& call) const override {
    auto* const image = reinterpret_cast<float*>(call.scratch);
    float* const features = image + image_terms_.floats();
    const auto for_each_sum = [&](const auto& visit) {
      float* sums = features + feature_terms_.floats();
      const int64_t count = call.extents[form_.filter_axis];
      for (int64_t filter = 0; filter < count; filter += kBlockFilters, sums += filter_terms_.floats())
        visit(sums, filter, std::min(kBlockFilters, count - filter));
    };
    for_each_block(call, [&](const Share& block) {
      transform_image(call, block, image);
      for_each_sum([&](float* sums, int64_t filter, int64_t width) {
        transform_patches(call, block, simd_.winograd.from_features, form_.features, filter, /*margin=*/0,
                          feature_terms_, features, width);
        multiply(image, features, sums, block, width);
      });
    });
    bool all_finite = true;
    for_each_sum([&](float* sums, int64_t /*filter*/, int64_t width) { all_finite &= transform_to_taps(sums, width); });
    if (!all_finite) return direct_->run(call);
    for_each_sum([&](float* sums, int64_t filter, int64_t width) { store_taps(call, sums, filter, width); });
  }

 private:
  void multiply(const float* image, const float* features, float* sums, const Share& block, int64_t width) const {
    for (int term = 0; term < kWinogradTerms; ++term, sums += filter_terms_.term_stride) {
      simd_.f32_gemm.multiply({.a = image + term * image_terms_.term_stride,
                               .a_rows = channel_offsets_.data(),
                               .a_depths = patch_offsets_.data(),
                               .b = features + term * feature_terms_.term_stride,
                               .b_depth_stride = feature_terms_.row_stride,
                               .b_panel_stride = simd_.f32_gemm.panel_columns,
                               .addend = block.begin > 0 ? sums : nullptr,
                               .addend_row_stride = filter_terms_.row_stride,
                               .c = sums,
                               .c_row_stride = filter_terms_.row_stride,
                               .rows = form_.channels,
                               .depth = block.size,
                               .columns = width});
    }
  }

  /// Turns the terms into taps, in place, and says whether those are finite.
  bool transform_to_taps(float* sums, int64_t width) const {
    for (int64_t channel = 0; channel < form_.channels; ++channel) {
      simd_.winograd.to_filters(filter_terms_.square(sums, channel), filter_terms_.square(sums, channel), width);
    }
    const Square taps = filter_terms_.square(sums, 0);
    for (int tap = 0; tap < 9; ++tap) {
      if (!is_finite({taps.at(tap / 3, tap % 3), filter_terms_.row_stride}, form_.channels, width)) return false;
    }
    return true;
  }

  void store_taps(const Call& call, float* sums, int64_t filter, int64_t width) const {
    for (int tap = 0; tap < 9; ++tap) {
      const Source values = {filter_terms_.square(sums, 0).at(tap / 3, tap % 3), filter_terms_.row_stride};
      const Block out = {tap_of(call, tap / 3, tap % 3, filter), form_.channel_stride,
                         strides_(form_.filters, form_.filter_axis), form_.channels, width};
      call.cursors[form_.filters].accumulate ? combine_block(simd_, Opcode::kAdd, out, values)
                                             : write_block(simd_, out, values);
    }
  }

  std::unique_ptr<Routine> direct_;
  /// For a block of filters.
  Terms filter_terms_ = Terms(form_.channels, kBlockFilters);
};

}  // namespace

std::unique_ptr<Routine> make_winograd_filters_routine(const Kernel& kernel, const Primitives& simd,
                                                       const WinogradForm& form) {
  return std::make_unique<FiltersRoutine>(kernel, simd, form);
}

}  // namespace lazuli::cpu
