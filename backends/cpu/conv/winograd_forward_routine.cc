// A forward convolution with Winograd's method. For each of the 16 terms, it computes
//
//     output terms [patches, output channels] = input terms [patches, input channels] · filter terms
//
// The filter's terms are packed in panels for the micro-kernel, as [panel, term, input channel, channel in the panel].
#include "lazuli/backends/cpu/conv/routines.h"
#include "lazuli/backends/cpu/conv/winograd_routine.h"
#include "lazuli/backends/cpu/elementwise/interpreter.h"
#include "lazuli/base/platform/mapping.h"

namespace lazuli::cpu {
namespace {

class WinogradForwardRoutine final : public WinogradRoutine {
 public:
  WinogradForwardRoutine(const Kernel& kernel, const Primitives& simd)
      : WinogradRoutine(kernel, simd, /*block_patches=*/48),
        epilogue_(kernel, simd, kColumnAxis, axes_.output_channel, matmul_value(kernel)) {}

  int64_t scratch_bytes() const override {
    const int64_t floats = input_terms_.floats() + output_terms_.floats() + kPatchSide * band_row_floats_ +
                           kDirectFilterFloats + panels_ * panel_floats_;
    return std::max(epilogue_.scratch_bytes() + floats * int64_t{sizeof(float)}, direct_->scratch_bytes());
  }

  /// Workers may share the output channels by whole panels, or the image by whole patches.
  std::optional<Grain> grain(int axis) const override {
    if (axis == axes_.output_channel) return Grain{.unit = std::max(panel_width_, kMaxLanes)};

    // Each share of the image reads the whole filter, which takes long unless it stays in the cache.
    constexpr int64_t kCachedFloats = 96 << 10;
    const int64_t least_patches = panels_ * panel_floats_ <= kCachedFloats ? 2 : 4;
    if (axis == kRowAxis || axis == kColumnAxis) return Grain{.unit = kPatchSide, .least = least_patches * kPatchSide};
    return Grain();
  }

  /// The packed copy is the transformed filter, and each of its parts is a panel.
  std::optional<Packing> packing(int64_t /*batch*/) const override {
    // The layout of a matmul's packed matrix never starts with a negative number, so the two cannot be confused.
    const View& filter = kernel_.inputs[views_.filter];
    Sizes layout = {-1, filter.offset, input_channels_, output_channels_};
    layout.insert(layout.end(), filter.strides.begin(), filter.strides.end());
    return Packing{.input = views_.filter,
                   .bytes = panels_ * panel_floats_ * int64_t{sizeof(float)},
                   .parts = panels_,
                   .layout = layout};
  }

  /// Packs a panel's nine kernel positions where its terms will be, and transforms them to G g Gᵀ in place.
  void pack(const Call& call, std::byte* copy, int64_t first, int64_t count) const override {
    for (int64_t panel = first; panel < first + count; ++panel) {
      const Square terms = {reinterpret_cast<float*>(copy) + panel * panel_floats_, 4 * term_floats_, term_floats_};
      const int64_t first_channel = panel * panel_width_;
      const int64_t channels = std::min(panel_width_, call.extents[axes_.output_channel] - first_channel);
      for (int position = 0; position < kKernelPositions; ++position) {
        simd_.f32_gemm.pack(kernel_position_in(terms, position), 0, 0, filter_at(call, position, first_channel),
                            filter_input_stride_, filter_output_stride_, input_channels_, channels);
      }
      simd_.winograd.from_filters(terms, terms, input_channels_ * panel_width_);
    }
    platform::release_mapped_pages(call.mapped_input);
  }

  void run(const Call& call) const override {
    if (call.packed == nullptr && has_few_patches(call)) return direct_->run(call);
    const Scratch scratch = scratch_of(call);
    const float* const filter_terms = find_filter_terms(call, scratch);
    const int64_t output_channels = call.extents[axes_.output_channel];

    for_each_block(call, [&](const Share& block) {
      transform_input(call, block, scratch.input_terms);
      for (int64_t first = 0; first < output_channels; first += kBlockOutputChannels) {
        const int64_t count = std::min(kBlockOutputChannels, output_channels - first);
        const ChannelBlock channels = {first, count, padded(count)};
        multiply_terms(scratch, filter_terms + first / panel_width_ * panel_floats_, block.size, channels.padded);
        for_each_band(call, block, [&](const Band& band) { finish_band(call, scratch, band, channels); });
      }
    });
  }

 private:
  /// For convolve_directly: one kernel position of the filter, for a block of input and of output channels.
  static constexpr int64_t kDirectFilterFloats = kBlockDepth * kBlockOutputChannels;

  /// The worker's memory, after that of the epilogue.
  struct Scratch {
    float* input_terms;
    float* output_terms;
    /// The sums of one band before the epilogue, as [row, column, output channel]. Rows are band_row_floats_ apart.
    float* band;
    float* direct_filter;
    /// For a call that is given no packed copy.
    float* filter_terms;
  };

  /// Some output channels of a call.
  struct ChannelBlock {
    int64_t first;
    int64_t count;
    /// With the zeros that fill the last vector.
    int64_t padded;
  };

  Scratch scratch_of(const Call& call) const {
    auto* const input_terms = reinterpret_cast<float*>(call.scratch + epilogue_.scratch_bytes());
    float* const output_terms = input_terms + input_terms_.floats();
    float* const band = output_terms + output_terms_.floats();
    float* const direct_filter = band + kPatchSide * band_row_floats_;
    return {input_terms, output_terms, band, direct_filter, direct_filter + kDirectFilterFloats};
  }

  /// The panels of the transformed filter, from that of the call's first output channel on.
  const float* find_filter_terms(const Call& call, const Scratch& scratch) const {
    if (call.packed == nullptr) {
      const int64_t panels = divide_up(call.extents[axes_.output_channel], panel_width_);
      pack(call, reinterpret_cast<std::byte*>(scratch.filter_terms), 0, panels);
      return scratch.filter_terms;
    }

    // The shared copy has all the panels. How far the cursor has moved tells where this call's share starts.
    const int64_t moved = call.cursors[views_.filter].offset - kernel_.inputs[views_.filter].offset;
    const int64_t first_channel = moved / filter_output_stride_;
    return reinterpret_cast<const float*>(call.packed) + first_channel / panel_width_ * panel_floats_;
  }

  /// The 16 matmuls, for `patches` patches and `channels` output channels.
  void multiply_terms(const Scratch& scratch, const float* filter_terms, int64_t patches, int64_t channels) const {
    for (int term = 0; term < kTerms; ++term) {
      float* const sums = scratch.output_terms + term * output_terms_.term_stride;
      for (int64_t input_channel = 0; input_channel < input_channels_; input_channel += kBlockDepth) {
        simd_.f32_gemm.multiply({.a = scratch.input_terms + term * input_terms_.term_stride + input_channel,
                                 .a_rows = patch_offsets_.data(),
                                 .a_depths = channel_offsets_.data(),
                                 .b = filter_terms + term * term_floats_ + input_channel * panel_width_,
                                 .b_depth_stride = panel_width_,
                                 .b_panel_stride = panel_floats_,
                                 .addend = input_channel > 0 ? sums : nullptr,
                                 .addend_row_stride = output_terms_.row_stride,
                                 .c = sums,
                                 .c_row_stride = output_terms_.row_stride,
                                 .rows = patches,
                                 .depth = std::min(kBlockDepth, input_channels_ - input_channel),
                                 .columns = channels});
      }
    }
  }

  /// Takes a band from its terms back to output positions, and then through the epilogue to the outputs.
  void finish_band(const Call& call, const Scratch& scratch, const Band& band, const ChannelBlock& channels) const {
    for (int64_t column = 0; column < band.columns; column += kPatchSide) {
      const Square terms = output_terms_.square(scratch.output_terms, band.first_patch + column / kPatchSide);
      const Square patch = {scratch.band + column * channels.padded, band_row_floats_, channels.padded};
      simd_.winograd.to_features(terms, patch, channels.padded);
    }

    if (!is_finite({scratch.band, band_row_floats_}, band.rows, band.columns * channels.padded)) {
      convolve_directly(call, scratch, band, channels);
    }

    strides_.move_epilogue(call, kAllRowsAxes, band.row, 1);
    for (int64_t row = 0; row < band.rows; ++row) {
      float* const sums = scratch.band + row * band_row_floats_;
      epilogue_.run_area(call, {band.column, channels.first, band.columns, channels.count, sums, channels.padded});
      strides_.move(call, kRowAxis, 1);
    }
    strides_.move(call, kRowAxis, -band.rows);
    strides_.move_epilogue(call, kAllRowsAxes, band.row, -1);
  }

  /// Computes the sums of a band again without the transforms, with a matmul for each kernel position and row.
  void convolve_directly(const Call& call, const Scratch& scratch, const Band& band,
                         const ChannelBlock& channels) const {
    for (int position = 0; position < kKernelPositions; ++position) {
      const float* const input = corner_of(call, views_.input, band) + kernel_offset(views_.input, position);
      for (int64_t input_channel = 0; input_channel < input_channels_; input_channel += kBlockDepth) {
        const int64_t depth = std::min(kBlockDepth, input_channels_ - input_channel);
        const float* const filter = filter_at(call, position, channels.first) + input_channel * filter_input_stride_;
        simd_.f32_gemm.pack(scratch.direct_filter, depth * panel_width_, 0, filter, filter_input_stride_,
                            filter_output_stride_, depth, channels.count);

        const bool is_first_term = position == 0 && input_channel == 0;
        for (int64_t row = 0; row < band.rows; ++row) {
          float* const sums = scratch.band + row * band_row_floats_;
          simd_.f32_gemm.multiply({.a = input + row * strides_(views_.input, kRowAxis) + input_channel,
                                   .a_rows = column_offsets_.data(),
                                   .a_depths = channel_offsets_.data(),
                                   .b = scratch.direct_filter,
                                   .b_depth_stride = panel_width_,
                                   .b_panel_stride = depth * panel_width_,
                                   .addend = is_first_term ? nullptr : sums,
                                   .addend_row_stride = channels.padded,
                                   .c = sums,
                                   .c_row_stride = channels.padded,
                                   .rows = band.columns,
                                   .depth = depth,
                                   .columns = channels.padded});
        }
      }
    }
  }

  VectorInterpreter epilogue_;

  /// The transformed filter has this many panels of this many output channels.
  int64_t panel_width_ = simd_.f32_gemm.panel_columns;
  int64_t panels_ = divide_up(output_channels_, panel_width_);
  /// The size of one term of a panel. An odd number of rows keeps the terms out of each other's cache sets.
  int64_t term_floats_ = (input_channels_ | 1) * panel_width_;
  int64_t panel_floats_ = kTerms * term_floats_;

  int64_t max_band_columns_ = kPatchSide * block_patches_;
  int64_t band_row_floats_ = max_band_columns_ * kBlockOutputChannels;
  /// For convolve_directly: where the output positions of a band's row lie in the input.
  std::vector<int64_t> column_offsets_ = multiples(max_band_columns_, strides_(views_.input, kColumnAxis));
};

}  // namespace

std::unique_ptr<Routine> make_winograd_forward_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<WinogradForwardRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
