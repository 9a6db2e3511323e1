// A convolution, or its gradient by the image, with Winograd's method. Each term of the features is the product of that
// term of the image and of the filters.
#include "lazuli/backends/cpu/conv/winograd_routine.h"
#include "lazuli/backends/cpu/elementwise/interpreter.h"

namespace lazuli::cpu {
namespace {

class FeaturesRoutine final : public WinogradRoutine {
 public:
  FeaturesRoutine(const Kernel& kernel, const Primitives& simd, const WinogradForm& form)
      : WinogradRoutine(kernel, simd, form, /*block_patches=*/48),
        epilogue_(kernel, simd, column_axis_, form.filter_axis, matmul_value(kernel)) {}

  int64_t scratch_bytes() const override {
    const int64_t floats =
        image_terms_.floats() + feature_terms_.floats() + 2 * band_floats_ + tap_floats_ + panels_ * panel_floats_;
    return epilogue_.scratch_bytes() + floats * int64_t{sizeof(float)};
  }

  std::optional<Grain> grain(int axis) const override {
    if (axis == form_.filter_axis) return Grain{std::max(panel_width_, kMaxLanes)};
    return axis == row_axes_.back() || axis == column_axis_ ? Grain{.unit = 2, .least = 8} : Grain();
  }

  /// A part is a panel of each term. No other layout starts with a negative number.
  std::optional<Packing> packing(int64_t /*batch*/) const override {
    return Packing{form_.filters,
                   panels_ * panel_floats_ * int64_t{sizeof(float)},
                   panels_,
                   {-1, kernel_.inputs[form_.filters].offset + form_.filters_start, form_.tap_strides[0],
                    form_.tap_strides[1], form_.channels, form_.channel_stride, filter_count_, filter_stride_}};
  }

  void pack(const Call& call, std::byte* copy, int64_t first, int64_t count) const override {
    for (int64_t panel = first; panel < first + count; ++panel) {
      const Square terms = {reinterpret_cast<float*>(copy) + panel * panel_floats_, 4 * term_floats_, term_floats_};
      const int64_t filter = panel * panel_width_;
      for (int tap = 0; tap < 9; ++tap) {
        simd_.f32_gemm.pack(terms.at(tap / 3, tap % 3), 0, tap_of(call, tap / 3, tap % 3, filter), form_.channel_stride,
                            filter_stride_, form_.channels,
                            std::min(panel_width_, call.extents[form_.filter_axis] - filter));
      }
      simd_.winograd.from_filters(terms, terms, form_.channels * panel_width_);
    }
  }

  void run(const Call& call) const override {
    auto* const image = reinterpret_cast<float*>(call.scratch + epilogue_.scratch_bytes());
    float* const features = image + image_terms_.floats();
    float* const band = features + feature_terms_.floats();
    const float* const filters = transformed_filters(call, band + 2 * band_floats_ + tap_floats_);
    for_each_block(call, [&](const Share& block) {
      transform_image(call, block, image);
      for (int64_t filter = 0; filter < call.extents[form_.filter_axis]; filter += kBlockFilters) {
        const int64_t width = std::min(kBlockFilters, call.extents[form_.filter_axis] - filter);
        multiply(image, filters + filter / panel_width_ * panel_floats_, features, block.size, width);
        for_each_band(call, block, [&](const Band& places) { finish(call, places, features, band, filter, width); });
      }
    });
  }

 private:
  /// From the call's first filter on.
  const float* transformed_filters(const Call& call, float* scratch) const {
    if (call.packed == nullptr) {
      pack(call, reinterpret_cast<std::byte*>(scratch), 0, divide_up(call.extents[form_.filter_axis], panel_width_));
      return scratch;
    }
    const int64_t moved = call.cursors[form_.filters].offset - kernel_.inputs[form_.filters].offset;
    return reinterpret_cast<const float*>(call.packed) + moved / filter_stride_ / panel_width_ * panel_floats_;
  }

  void multiply(const float* image, const float* filters, float* features, int64_t patches, int64_t width) const {
    for (int term = 0; term < kWinogradTerms; ++term) {
      float* const sums = features + term * feature_terms_.term_stride;
      for (int64_t channel = 0; channel < form_.channels; channel += kBlockDepth) {
        simd_.f32_gemm.multiply({.a = image + term * image_terms_.term_stride + channel,
                                 .a_rows = patch_offsets_.data(),
                                 .a_depths = channel_offsets_.data(),
                                 .b = filters + term * term_floats_ + channel * panel_width_,
                                 .b_depth_stride = panel_width_,
                                 .b_panel_stride = panel_floats_,
                                 .addend = channel > 0 ? sums : nullptr,
                                 .addend_row_stride = feature_terms_.row_stride,
                                 .c = sums,
                                 .c_row_stride = feature_terms_.row_stride,
                                 .rows = patches,
                                 .depth = std::min(kBlockDepth, form_.channels - channel),
                                 .columns = width});
      }
    }
  }

  /// Writes the rows of a band to `out` as the sum of a product for each tap, whose filters are packed behind them.
  void convolve_directly(const Call& call, const Band& band, float* out, int64_t filter, int64_t width) const {
    const int64_t row_stride = strides_(form_.image, row_axes_.back());
    const int64_t column_stride = strides_(form_.image, column_axis_);
    const float* const corner = call.cursors[form_.image].floats() + form_.image_start + band.column * column_stride +
                                strides_.offset_at(call, form_.image, row_axes_, band.row);
    float* const packed = out + 2 * band_floats_;
    for (int tap = 0; tap < 9; ++tap) {
      const float* const image = corner + tap / 3 * row_stride + tap % 3 * column_stride;
      for (int64_t channel = 0; channel < form_.channels; channel += kBlockDepth) {
        const int64_t depth = std::min(kBlockDepth, form_.channels - channel);
        const float* const filters = tap_of(call, tap / 3, tap % 3, filter) + channel * form_.channel_stride;
        simd_.f32_gemm.pack(packed, depth * panel_width_, filters, form_.channel_stride, filter_stride_, depth, width);
        for (int64_t row = 0; row < band.rows; ++row) {
          float* const sums = out + row * band_floats_;
          simd_.f32_gemm.multiply({.a = image + row * row_stride + channel,
                                   .a_rows = column_offsets_.data(),
                                   .a_depths = channel_offsets_.data(),
                                   .b = packed,
                                   .b_depth_stride = panel_width_,
                                   .b_panel_stride = depth * panel_width_,
                                   .addend = tap > 0 || channel > 0 ? sums : nullptr,
                                   .addend_row_stride = width,
                                   .c = sums,
                                   .c_row_stride = width,
                                   .rows = band.columns,
                                   .depth = depth,
                                   .columns = width});
        }
      }
    }
  }

  /// Takes a band from its terms, through `scratch` and the epilogue, to the outputs.
  void finish(const Call& call, const Band& band, float* terms, float* scratch, int64_t filter, int64_t width) const {
    for (int64_t column = 0; column < band.columns; column += 2) {
      simd_.winograd.to_features(feature_terms_.square(terms, band.patch + column / 2),
                                 {scratch + column * width, band_floats_, width}, width);
    }
    if (!is_finite({scratch, band_floats_}, band.rows, band.columns * width)) {
      convolve_directly(call, band, scratch, filter, width);
    }
    strides_.move_epilogue(call, row_axes_, band.row, 1);
    for (int64_t row = 0; row < band.rows; ++row) {
      epilogue_.run_area(call, {band.column, filter, band.columns, width, scratch + row * band_floats_, width});
      strides_.move(call, row_axes_.back(), 1);
    }
    strides_.move(call, row_axes_.back(), -band.rows);
    strides_.move_epilogue(call, row_axes_, band.row, -1);
  }

  VectorInterpreter epilogue_;
  int64_t filter_count_ = kernel_.extents[form_.filter_axis];
  int64_t filter_stride_ = strides_(form_.filters, form_.filter_axis);
  int64_t panel_width_ = simd_.f32_gemm.panel_columns;
  int64_t panels_ = divide_up(filter_count_, panel_width_);
  int64_t term_floats_ = (form_.channels | 1) * panel_width_;
  int64_t panel_floats_ = kWinogradTerms * term_floats_;
  /// Of one row of a band.
  int64_t band_floats_ = 2 * block_patches_ * kBlockFilters;
  /// For convolve_directly: a block of one tap's filters, and where the places of a band's row lie in the image.
  int64_t tap_floats_ = kBlockDepth * kBlockFilters;
  std::vector<int64_t> column_offsets_ = multiples(2 * block_patches_, strides_(form_.image, column_axis_));
};

}  // namespace

std::unique_ptr<Routine> make_winograd_features_routine(const Kernel& kernel, const Primitives& simd,
                                                        const WinogradForm& form) {
  return std::make_unique<FeaturesRoutine>(kernel, simd, form);
}

}  // namespace lazuli::cpu
