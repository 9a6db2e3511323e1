// What the two routines for Winograd's F(2 × 2, 3 × 3) share.
//
// The method takes a 3 × 3 convolution in patches of 2 × 2 output positions. With d the 4 × 4 input positions under a
// patch and g the filter, the patch is
//
//     Aᵀ [(Bᵀ d B) ⊙ (G g Gᵀ)] A
//
// for the small constant matrices of simd/winograd.cc. The 4 × 4 elements of a transformed square are called its terms.
// Summed over the input channels, each of the 16 terms is one matmul, [patches, input channels] times [input channels,
// output channels]. A direct convolution takes 36 such products for the same patch. The routines take a block of
// patches and a block of output channels at a time, so that the terms stay in the second-level cache.
//
// The transforms add and subtract neighbours before anything is multiplied. So the method can overflow where the
// convolution does not, and can turn an infinity into NaN or pass it on to a neighbour. Any such result is not finite,
// and is computed again directly.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "lazuli/backends/cpu/gemm/matmul_routine.h"
#include "lazuli/backends/cpu/runtime/blocks.h"
#include "lazuli/backends/cpu/runtime/routine.h"
#include "lazuli/backends/cpu/runtime/workers.h"
#include "lazuli/base/host_memory.h"
#include "lazuli/device/kernel/convolution.h"

namespace lazuli::cpu {

class WinogradRoutine : public Routine {
 public:
  double cycles_per_point() const override { return 0.35 / static_cast<double>(simd_.lanes); }

 protected:
  static constexpr int kTerms = 16;
  static constexpr int kKernelSide = 3;
  static constexpr int kKernelPositions = kKernelSide * kKernelSide;
  static constexpr int64_t kPatchSide = 2;
  static constexpr int64_t kBlockOutputChannels = 64;

  /// The domain's axes of the images and of their output positions.
  static constexpr int kImageAxis = 0;
  static constexpr int kRowAxis = 1;
  static constexpr int kColumnAxis = 2;
  /// Together these count the rows of all images.
  static constexpr std::array kAllRowsAxes = {kImageAxis, kRowAxis};

  /// The layout of 16 matrices in scratch memory, one for each term. Both strides are odd numbers of cache lines, which
  /// keeps the rows and the terms out of each other's cache sets.
  struct TermMatrices {
    TermMatrices(int64_t rows, int64_t columns)
        : row_stride((divide_up(columns, kMaxLanes) | 1) * kMaxLanes), term_stride((rows | 1) * row_stride) {}

    int64_t floats() const { return kTerms * term_stride; }
    /// The same row of all 16 matrices, as a 4 × 4 square.
    Square square(float* data, int64_t row) const { return {data + row * row_stride, 4 * term_stride, term_stride}; }

    int64_t row_stride;
    int64_t term_stride;
  };

  /// The patches of a block that lie side by side in one image.
  struct Band {
    /// The number of the first one within its block.
    int64_t first_patch;
    /// The first output position: its row, counted through all images of the call, and its column.
    int64_t row;
    int64_t column;
    /// In output positions. They are odd where the image ends in the middle of a patch.
    int64_t rows;
    int64_t columns;
  };

  WinogradRoutine(const Kernel& kernel, const Primitives& simd, int64_t block_patches)
      : kernel_(kernel), simd_(simd), block_patches_(block_patches) {}

  static int64_t count_patches(const Call& call) {
    return call.extents[kImageAxis] * patches_along(call, kRowAxis) * patches_along(call, kColumnAxis);
  }

  /// Whether a call has too few patches to repay a transform of the filter, or of its gradient.
  static bool has_few_patches(const Call& call) {
    constexpr int64_t kMinPatches = 24;
    return count_patches(call) < kMinPatches;
  }

  /// Rows of terms have room for whole vectors.
  int64_t padded(int64_t channels) const { return round_up(channels, simd_.lanes); }

  /// Calls `visit` with each block, as a Share of the call's patches. It does so once even if there are no patches.
  template <typename Visit>
  void for_each_block(const Call& call, const Visit& visit) const {
    constexpr int64_t kMicroKernelRows = 6;
    const int64_t patches = count_patches(call);
    const int64_t blocks = std::max<int64_t>(1, divide_up(patches, block_patches_));
    for (int64_t block = 0; block < blocks; ++block) visit(Share(patches, block, blocks, kMicroKernelRows));
  }

  /// Calls `visit` with each Band of `block`. Patches are numbered along their rows, image after image.
  template <typename Visit>
  void for_each_band(const Call& call, const Share& block, const Visit& visit) const {
    const int64_t patches_down = patches_along(call, kRowAxis);
    const int64_t patches_across = patches_along(call, kColumnAxis);
    const int64_t height = call.extents[kRowAxis];
    const int64_t width = call.extents[kColumnAxis];

    int64_t patch = 0;
    while (patch < block.size) {
      const int64_t patch_row = (block.begin + patch) / patches_across;
      const int64_t patch_column = (block.begin + patch) % patches_across;
      const int64_t patches = std::min(patches_across - patch_column, block.size - patch);

      const int64_t image = patch_row / patches_down;
      const int64_t row = patch_row % patches_down * kPatchSide;
      const int64_t column = patch_column * kPatchSide;
      visit(Band{.first_patch = patch,
                 .row = image * height + row,
                 .column = column,
                 .rows = std::min(kPatchSide, height - row),
                 .columns = std::min(patches * kPatchSide, width - column)});
      patch += patches;
    }
  }

  /// Where `view` stands at the first output position of `band`.
  float* corner_of(const Call& call, int view, const Band& band) const {
    return call.cursors[view].floats() + strides_.offset_at(call, view, kAllRowsAxes, band.row) +
           band.column * strides_(view, kColumnAxis);
  }

  /// What transform_patches reads: a square of `view` at each patch, and in it some adjacent channels.
  struct PatchSource {
    int view;
    /// How many rows and columns the square has beyond those of the patch.
    int margin;
    int64_t first_channel;
    int64_t channels;
  };

  /// Transforms the square at each patch of `block`, and writes it to that patch's row of the 16 matrices at `terms`.
  void transform_patches(const Call& call, const Share& block, const PatchSource& source, SquareTransform transform,
                         const TermMatrices& layout, float* terms) const {
    const int64_t row_stride = strides_(source.view, kRowAxis);
    const int64_t column_stride = strides_(source.view, kColumnAxis);
    for_each_band(call, block, [&](const Band& band) {
      float* const corner = corner_of(call, source.view, band) + source.first_channel;
      for (int64_t column = 0; column < band.columns; column += kPatchSide) {
        const int64_t columns = std::min(kPatchSide, band.columns - column);
        const Square square = {corner + column * column_stride, row_stride, column_stride, band.rows + source.margin,
                               columns + source.margin};
        transform(square, layout.square(terms, band.first_patch + column / kPatchSide), source.channels);
      }
    });
  }

  /// Computes Bᵀ d B for each patch of `block`, in the layout `input_terms_`.
  void transform_input(const Call& call, const Share& block, float* terms) const {
    const PatchSource source = {.view = views_.input, .margin = kKernelSide - 1, .channels = input_channels_};
    transform_patches(call, block, source, simd_.winograd.from_image, input_terms_, terms);
  }

  /// Whether all of a matrix is finite, which its sum tells. If only the sum overflows, the wrong answer just costs
  /// time.
  bool is_finite(Source values, int64_t rows, int64_t columns) const {
    // Narrow rows are added to each other first, since reducing a vector takes longer than adding one.
    std::array<float, kBlockOutputChannels> column_sums;
    if (columns <= kBlockOutputChannels && rows > 2) {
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

  /// The offset in `view` of a kernel position. The nine are numbered along their rows.
  int64_t kernel_offset(int view, int position) const {
    return position / kKernelSide * strides_(view, axes_.kernel_position(0)) +
           position % kKernelSide * strides_(view, axes_.kernel_position(1));
  }

  /// The filter's first input channel at a kernel position and an output channel of the call.
  float* filter_at(const Call& call, int position, int64_t output_channel) const {
    return call.cursors[views_.filter].floats() + kernel_offset(views_.filter, position) +
           output_channel * filter_output_stride_;
  }

  /// A kernel position within a square of terms. A 3 × 3 filter takes up the top left of the square.
  static float* kernel_position_in(const Square& square, int position) {
    return square.at(position / kKernelSide, position % kKernelSide);
  }

  const Kernel& kernel_;
  const Primitives& simd_;
  int64_t block_patches_;

  /// Without padding, the kernel's views are also those of a matmul that gives the same sums.
  std::unique_ptr<Routine> direct_ = make_matmul_routine(kernel_, simd_);
  Strides strides_{kernel_};
  ConvolutionAxes axes_{*kernel_.convolution};
  ConvolutionTensors<int> views_ = convolution_view_numbers(kernel_);
  int64_t input_channels_ = kernel_.convolution->input_channels;
  /// Of the whole kernel. A call may have only some of them.
  int64_t output_channels_ = kernel_.convolution->output_channels;
  int64_t filter_input_stride_ = strides_(views_.filter, axes_.input_channel);
  int64_t filter_output_stride_ = strides_(views_.filter, axes_.output_channel);

  TermMatrices input_terms_{block_patches_, input_channels_};
  TermMatrices output_terms_{block_patches_, kBlockOutputChannels};
  /// The rows and the columns of a matrix of `input_terms_`.
  std::vector<int64_t> patch_offsets_ = multiples(block_patches_, input_terms_.row_stride);
  std::vector<int64_t> channel_offsets_ = multiples(input_channels_, 1);

 private:
  static int64_t patches_along(const Call& call, int axis) { return divide_up(call.extents[axis], kPatchSide); }
};

}  // namespace lazuli::cpu
