// A convolution's gradient by its filter, with Winograd's method. With dy the gradient at a patch, it is
//
//     Gᵀ [Σ over the patches of (Bᵀ d B) ⊙ (A dy Aᵀ)] G
//
// So for each of the 16 terms, it sums over all blocks of patches
//
//     filter terms [input channels, output channels] += input termsᵀ · output terms [patches, output channels]
#include "lazuli/backends/cpu/conv/routines.h"
#include "lazuli/backends/cpu/conv/winograd_routine.h"
#include "lazuli/backends/cpu/runtime/blocks.h"

namespace lazuli::cpu {
namespace {

class WinogradBackwardFilterRoutine final : public WinogradRoutine {
 public:
  WinogradBackwardFilterRoutine(const Kernel& kernel, const Primitives& simd)
      : WinogradRoutine(kernel, simd, /*block_patches=*/72) {}

  /// It holds the input terms, the output terms, and the filter terms of each block of output channels.
  int64_t scratch_bytes() const override {
    const int64_t channel_blocks = divide_up(output_channels_, kBlockOutputChannels);
    const int64_t floats = input_terms_.floats() + output_terms_.floats() + channel_blocks * filter_terms_.floats();
    return std::max(floats * int64_t{sizeof(float)}, direct_->scratch_bytes());
  }

  /// Workers may share only the output channels.
  std::optional<Grain> grain(int axis) const override {
    if (axis == axes_.output_channel) return Grain{.unit = kMaxLanes, .least = 2 * kMaxLanes};
    return kUncut;
  }

  void run(const Call& call) const override {
    if (has_few_patches(call)) return direct_->run(call);
    auto* const input_terms = reinterpret_cast<float*>(call.scratch);
    float* const output_terms = input_terms + input_terms_.floats();
    float* const filter_terms = output_terms + output_terms_.floats();

    for_each_block(call, [&](const Share& block) {
      transform_input(call, block, input_terms);
      for_each_channel_block(call, filter_terms, [&](const ChannelBlock& channels) {
        const PatchSource source = {.view = views_.output, .first_channel = channels.first, .channels = channels.count};
        transform_patches(call, block, source, simd_.winograd.from_features, output_terms_, output_terms);
        multiply_terms(input_terms, output_terms, block, channels);
      });
    });

    // Nothing is stored until all of it is known to be finite, since the output may accumulate.
    bool all_finite = true;
    for_each_channel_block(call, filter_terms, [&](const ChannelBlock& channels) {
      transform_to_filter(channels);
      all_finite = all_finite && is_filter_finite(channels);
    });
    if (!all_finite) return direct_->run(call);
    for_each_channel_block(call, filter_terms, [&](const ChannelBlock& channels) { store_filter(call, channels); });
  }

 private:
  /// Some output channels of a call, with their sums in the layout `filter_terms_`.
  struct ChannelBlock {
    int64_t first;
    int64_t count;
    float* sums;
  };

  template <typename Visit>
  void for_each_channel_block(const Call& call, float* sums, const Visit& visit) const {
    const int64_t channels = call.extents[axes_.output_channel];
    for (int64_t first = 0; first < channels; first += kBlockOutputChannels) {
      visit(ChannelBlock{first, std::min(kBlockOutputChannels, channels - first), sums});
      sums += filter_terms_.floats();
    }
  }

  /// The 16 matmuls. The first block of patches starts the sums, and the others add to them.
  void multiply_terms(const float* input_terms, const float* output_terms, const Share& block,
                      const ChannelBlock& channels) const {
    for (int term = 0; term < kTerms; ++term) {
      float* const sums = channels.sums + term * filter_terms_.term_stride;
      simd_.f32_gemm.multiply({.a = input_terms + term * input_terms_.term_stride,
                               .a_rows = channel_offsets_.data(),
                               .a_depths = patch_offsets_.data(),
                               .b = output_terms + term * output_terms_.term_stride,
                               .b_depth_stride = output_terms_.row_stride,
                               .b_panel_stride = simd_.f32_gemm.panel_columns,
                               .addend = block.begin > 0 ? sums : nullptr,
                               .addend_row_stride = filter_terms_.row_stride,
                               .c = sums,
                               .c_row_stride = filter_terms_.row_stride,
                               .rows = input_channels_,
                               .depth = block.size,
                               .columns = padded(channels.count)});
    }
  }

  /// Turns the 16 terms into the nine kernel positions, in place.
  void transform_to_filter(const ChannelBlock& channels) const {
    for (int64_t input_channel = 0; input_channel < input_channels_; ++input_channel) {
      const Square square = filter_terms_.square(channels.sums, input_channel);
      simd_.winograd.to_filters(square, square, channels.count);
    }
  }

  /// After that transform: the matrix [input channels, output channels] of one kernel position.
  Source filter_matrix(const ChannelBlock& channels, int position) const {
    return {kernel_position_in(filter_terms_.square(channels.sums, 0), position), filter_terms_.row_stride};
  }

  bool is_filter_finite(const ChannelBlock& channels) const {
    for (int position = 0; position < kKernelPositions; ++position) {
      if (!is_finite(filter_matrix(channels, position), input_channels_, channels.count)) return false;
    }
    return true;
  }

  void store_filter(const Call& call, const ChannelBlock& channels) const {
    for (int position = 0; position < kKernelPositions; ++position) {
      const Block out = {filter_at(call, position, channels.first), filter_input_stride_, filter_output_stride_,
                         input_channels_, channels.count};
      if (call.cursors[views_.filter].accumulate) {
        combine_block(simd_, Opcode::kAdd, out, filter_matrix(channels, position));
      } else {
        write_block(simd_, out, filter_matrix(channels, position));
      }
    }
  }

  TermMatrices filter_terms_{input_channels_, kBlockOutputChannels};
};

}  // namespace

std::unique_ptr<Routine> make_winograd_backward_filter_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<WinogradBackwardFilterRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
