// What Winograd's two routines share. They take a block of patches at a time, whose terms stay in the second-level
// cache, and its filters in blocks too.
//
// The method adds and subtracts neighbours before it multiplies. So it can overflow where the convolution does not,
// and turn an infinity into NaN or pass it on to a neighbour. Every such result is not finite, and is computed again
// directly.
#pragma once

#include <algorithm>
#include <utility>

#include <array>
#include <cmath>
#include "lazuli/backends/cpu/conv/winograd_form.h"
#include "lazuli/backends/cpu/runtime/blocks.h"
#include "lazuli/backends/cpu/runtime/workers.h"
#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {

class WinogradRoutine : public Routine {
 public:
  double cycles_per_point() const override { return 0.35 / static_cast<double>(simd_.lanes); }

 protected:
  static constexpr int64_t kBlockFilters = 64;

  /// A matrix for each term. Odd numbers of cache lines keep rows and terms out of each other's cache sets.
  struct Terms {
    Terms(int64_t rows, int64_t columns)
        : row_stride((columns / kMaxLanes | 1) * kMaxLanes), term_stride((rows | 1) * row_stride) {}

    int64_t floats() const { return kWinogradTerms * term_stride; }
    Square square(float* data, int64_t row) const { return {data + row * row_stride, 4 * term_stride, term_stride}; }

    int64_t row_stride;
    int64_t term_stride;
  };

  /// Patches that lie side by side.
  struct Band {
    /// The first one's number in the block.
    int64_t patch;
    /// The first place: its row, counted through all samples, and its column.
    int64_t row;
    int64_t column;
    /// In places. These are odd where the image ends in the middle of a patch.
    int64_t rows;
    int64_t columns;
  };

  WinogradRoutine(const Kernel& kernel, const Primitives& simd, WinogradForm form, int64_t block_patches)
      : kernel_(kernel),
        simd_(simd),
        strides_(kernel),
        form_(std::move(form)),
        row_axes_(form_.place_axes.begin(), form_.place_axes.end() - 1),
        column_axis_(form_.place_axes.back()),
        block_patches_(block_patches),
        image_terms_(block_patches, form_.channels),
        feature_terms_(block_patches, kBlockFilters) {}

  /// Calls `visit` with a Share of the call's patches for each block, and once even if there are none.
  template <typename Visit>
  void for_each_block(const Call& call, const Visit& visit) const {
    constexpr int64_t kMicroKernelRows = 6;
    const int64_t samples = call.count_points(std::span(row_axes_).first(row_axes_.size() - 1));
    const int64_t patches = samples * patches_along(call, row_axes_.back()) * patches_along(call, column_axis_);
    const int64_t blocks = std::max<int64_t>(1, divide_up(patches, block_patches_));
    for (int64_t block = 0; block < blocks; ++block) visit(Share(patches, block, blocks, kMicroKernelRows));
  }

  template <typename Visit>
  void for_each_band(const Call& call, const Share& block, const Visit& visit) const {
    const int64_t down = patches_along(call, row_axes_.back());
    const int64_t across = patches_along(call, column_axis_);
    const int64_t height = call.extents[row_axes_.back()];
    for (int64_t patch = 0, count = 0; patch < block.size; patch += count) {
      const int64_t band = (block.begin + patch) / across;
      const int64_t column = 2 * ((block.begin + patch) % across);
      const int64_t row = 2 * (band % down);
      count = std::min(across - column / 2, block.size - patch);
      visit(Band{patch, band / down * height + row, column, std::min<int64_t>(2, height - row),
                 std::min(2 * count, call.extents[column_axis_] - column)});
    }
  }

  /// Takes the square of `view` at each patch of `block`, with `margin` more rows and columns, to a row of terms.
  void transform_patches(const Call& call, const Share& block, SquareTransform transform, int view, int64_t start,
                         int margin, const Terms& terms, float* out, int64_t width) const {
    const int64_t row_stride = strides_(view, row_axes_.back());
    const int64_t column_stride = strides_(view, column_axis_);
    for_each_band(call, block, [&](const Band& band) {
      float* const row = call.cursors[view].floats() + start + strides_.offset_at(call, view, row_axes_, band.row);
      for (int64_t column = 0; column < band.columns; column += 2) {
        const Square in = {row + (band.column + column) * column_stride, row_stride, column_stride, band.rows + margin,
                           std::min<int64_t>(2, band.columns - column) + margin};
        transform(in, terms.square(out, band.patch + column / 2), width);
      }
    });
  }

  void transform_image(const Call& call, const Share& block, float* out) const {
    transform_patches(call, block, simd_.winograd.from_image, form_.image, form_.image_start, /*margin=*/2,
                      image_terms_, out, form_.channels);
  }

  /// Whether the rows are all finite. It may also say no if their sum overflows, which only costs time.
  bool is_finite(Source values, int64_t rows, int64_t columns) const {
    // Narrow rows are added to each other first, since folding a vector takes longer than adding one.
    std::array<float, kBlockFilters> column_sums;
    if (columns <= kBlockFilters && rows > 2) {
      std::fill_n(column_sums.begin(), columns, 0.0F);
      combine_block(simd_, Opcode::kAdd, {column_sums.data(), 0, 1, rows, columns}, values);
      values = {column_sums.data()};
      rows = 1;
    }
    float sum = 0;
    for (int64_t row = 0; row < rows; ++row) {
      simd_.reduce_rows(Opcode::kAdd, &sum, {values.data + row * values.row_stride}, 1, columns, /*resume=*/true);
    }
    return std::isfinite(sum);
  }

  /// The first channel of a tap of one filter.
  float* tap_of(const Call& call, int row, int column, int64_t filter) const {
    return call.cursors[form_.filters].floats() + form_.filters_start + row * form_.tap_strides[0] +
           column * form_.tap_strides[1] + filter * strides_(form_.filters, form_.filter_axis);
  }

  /// 0, `step`, 2 · `step` and so on, for a GemmBlock.
  static std::vector<int64_t> multiples(int64_t count, int64_t step) {
    std::vector<int64_t> offsets(count);
    for (int64_t i = 0; i < count; ++i) offsets[i] = i * step;
    return offsets;
  }

  const Kernel& kernel_;
  const Primitives& simd_;
  Strides strides_;
  WinogradForm form_;
  std::vector<int> row_axes_;
  int column_axis_;
  int64_t block_patches_;
  Terms image_terms_;
  Terms feature_terms_;
  std::vector<int64_t> patch_offsets_ = multiples(block_patches_, image_terms_.row_stride);
  std::vector<int64_t> channel_offsets_ = multiples(form_.channels, 1);

 private:
  static int64_t patches_along(const Call& call, int axis) { return divide_up(call.extents[axis], 2); }
};

}  // namespace lazuli::cpu
