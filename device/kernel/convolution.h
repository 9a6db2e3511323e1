// The three convolution kernels. lz_convolution in plugin.h says what they compute.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <utility>

#include "lazuli/device/kernel/kernel.h"
#include "lazuli/device/kernel/recorder.h"

namespace lazuli {

/// The tensors of a convolution. Each of the three kernels computes one of them, or its gradient, from the other two.
enum class ConvolutionRole : uint8_t { kInput, kFilter, kOutput };

/// A value for each ConvolutionRole.
template <typename T>
struct ConvolutionTensors {
  T input;
  T filter;
  T output;

  const T& operator[](ConvolutionRole role) const {
    if (role == ConvolutionRole::kInput) return input;
    return role == ConvolutionRole::kFilter ? filter : output;
  }
  T& operator[](ConvolutionRole role) { return const_cast<T&>(std::as_const(*this)[role]); }
};

/// The kind of kernel that computes `result`.
KernelKind convolution_kind(ConvolutionRole result);
/// What a convolution kernel computes.
ConvolutionRole result_role(const Kernel& kernel);
/// The two tensors that give `result`, in the order of the kernel's inputs.
std::array<ConvolutionRole, 2> operand_roles(ConvolutionRole result);

/// The axes of the domain [images, output positions..., kernel positions..., groups, input channels, output channels].
struct ConvolutionAxes {
  explicit ConvolutionAxes(const lz_convolution& geometry) : spatial_rank(geometry.spatial_rank) {}

  static int output_position(int spatial_axis) { return 1 + spatial_axis; }
  int kernel_position(int spatial_axis) const { return 1 + spatial_rank + spatial_axis; }

  int spatial_rank;
  int group = 1 + 2 * spatial_rank;
  int input_channel = group + 1;
  int output_channel = group + 2;
  int count = group + 3;
};

inline std::span<const lz_spatial_axis> spatial_axes(const lz_convolution& geometry) {
  return std::span(geometry.axes).first(geometry.spatial_rank);
}

/// One field of each spatial axis, such as its stride.
Sizes along_spatial_axes(const lz_convolution& geometry, int64_t lz_spatial_axis::* field);

bool is_padded(const lz_convolution& geometry);
/// Whether there are several groups, each with one input channel and one output channel.
bool is_depthwise(const lz_convolution& geometry);

/// The shapes that operations give the tensors, for `images` images, which may be kBatch. The channels lie last:
///
///     input  [images, input positions..., groups * input channels]
///     filter [kernel positions..., input channels, groups * output channels]
///     output [images, output positions..., groups * output channels]
ConvolutionTensors<Shape> convolution_shapes(const lz_convolution& geometry, int64_t images);

/// The kernel that computes `result`, over whole tensors of those shapes.
Kernel make_convolution(ConvolutionRole result, const lz_convolution& geometry,
                        const ConvolutionTensors<Operand>& tensors);
/// The same over any views of the domain.
Kernel make_convolution(ConvolutionRole result, const lz_convolution& geometry, int64_t images,
                        const ConvolutionTensors<View>& views);

/// Where the three tensors stand among the kernel's inputs and then its outputs.
ConvolutionTensors<int> convolution_view_numbers(const Kernel& kernel);

/// Records a copy of `images` with zeros before and after it along each spatial axis, unless there are none to add.
Operand with_zero_padding(Recorder& recorder, const Operand& images, const Sizes& before, const Sizes& after);

}  // namespace lazuli
