// The three convolution kernels. A back end that declines one of these is checked on its decomposition.
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>

#include "lazuli/backends/conformance/case.h"
#include "lazuli/device/kernel/convolution.h"
#include "lazuli/device/kernel/recording.h"

namespace lazuli::conformance {
namespace {

struct ConvolutionForm {
  const char* name;
  int64_t images;
  int64_t groups;
  int64_t input_channels;
  int64_t output_channels;
  std::vector<lz_spatial_axis> axes;
};

lz_spatial_axis spatial_axis(int64_t input_size, int64_t kernel_size, int64_t stride = 1, int64_t padding = 0,
                             int64_t dilation = 1) {
  const int64_t window = (kernel_size - 1) * dilation + 1;
  const int64_t output_size = (input_size + 2 * padding - window) / stride + 1;
  return {input_size, kernel_size, output_size, stride, padding, dilation};
}

lz_convolution geometry_of(const ConvolutionForm& form) {
  lz_convolution geometry = {static_cast<int32_t>(form.axes.size()), form.groups, form.input_channels,
                             form.output_channels};
  std::ranges::copy(form.axes, geometry.axes);
  return geometry;
}

/// Its tensors are the kernel's two inputs and its output.
Case convolution_case(const ConvolutionForm& form, ConvolutionRole result, bool accumulates = false) {
  const lz_convolution geometry = geometry_of(form);
  const ConvolutionTensors<Shape> shapes = convolution_shapes(geometry, form.images);
  const std::array roles = operand_roles(result);
  const KernelKind kind = convolution_kind(result);

  const auto emit = [=](Recorder& recorder, Operands t) {
    ConvolutionTensors<Operand> tensors;
    tensors[roles[0]] = t[0];
    tensors[roles[1]] = t[1];
    tensors[result] = t[2];
    Recording::of(recorder).record(make_convolution(result, geometry, tensors));
  };
  return {.name = absl::StrCat(name_of(kind), "/", form.name, accumulates ? ", accumulating" : ""),
          .tensors = {eighths(shapes[roles[0]]), eighths(shapes[roles[1]]),
                      accumulates ? accumulator(shapes[result]) : output(shapes[result])},
          .emit = emit,
          .needs = kind};
}

/// A bias and a relu follow, which become the epilogue where the back end allows one.
Case epilogue_case(const ConvolutionForm& form) {
  Case layer = convolution_case(form, ConvolutionRole::kOutput);
  layer.name += ", with an epilogue";
  layer.tensors.insert(layer.tensors.begin() + 2, eighths({form.groups * form.output_channels}));
  layer.emit = [convolve = layer.emit](Recorder& recorder, Operands t) {
    const Operand sums = recorder.temporary(t[3].type);
    convolve(recorder, {t[0], t[1], sums});
    recorder.map(sums.shape(), {dense_view(sums), broadcast_view(t[2], sums.shape())}, dense_view(t[3]),
                 [](auto x) { return max(x[0] + x[1], 0); });
  };
  return layer;
}

}  // namespace

void add_convolution_cases(Cases& cases) {
  const auto axis = [](auto... settings) { return spatial_axis(settings...); };
  const ConvolutionForm padded = {"padded", kBatch, 1, 3, 5, {axis(5, 3, 1, 1), axis(4, 3, 1, 1)}};
  const ConvolutionForm wide = {"wide 3 x 3", 2, 1, 32, 48, {axis(5, 3, 1, 1), axis(6, 3)}};
  const ConvolutionForm wide_strided = {"wide, strided and grouped",           2, 2, 8, 12,
                                        {axis(11, 3, 2, 1), axis(14, 4, 3, 2)}};
  const std::vector<ConvolutionForm> forms = {
      {"one axis", kBatch, 1, 2, 3, {axis(9, 4)}},
      padded,
      {"strided and dilated", kBatch, 1, 2, 3, {axis(9, 3, 2, 2, 2), axis(8, 4, 3, 1)}},
      {"stride beyond the kernel", kBatch, 1, 3, 2, {axis(9, 2, 3), axis(4, 1, 2)}},
      {"grouped", kBatch, 3, 2, 4, {axis(4, 2), axis(5, 3, 2, 1)}},
      {"depthwise", kBatch, 19, 1, 1, {axis(5, 3, 2, 1), axis(4, 3, 1, 1)}},
      {"three axes", 2, 1, 2, 3, {axis(3, 2), axis(4, 3, 2, 1), axis(5, 2, 1, 0, 2)}},
      wide,
      wide_strided};

  for (const ConvolutionRole result : {ConvolutionRole::kOutput, ConvolutionRole::kInput, ConvolutionRole::kFilter}) {
    for (const ConvolutionForm& form : forms) cases.push_back(convolution_case(form, result));
    cases.push_back(convolution_case(padded, result, /*accumulates=*/true));

    // The padding's zeros are factors, which make NaN of an infinity, except in the gradient by the input.
    for (const ConvolutionForm& form : {padded, wide_strided}) {
      Case infinite = convolution_case(form, result);
      infinite.name += ", with an infinity";
      infinite.tensors[1] = eighths_with(infinite.tensors[1].type.shape, INFINITY, 97);
      cases.push_back(infinite);
    }
  }
  cases.push_back(epilogue_case(padded));
  cases.push_back(epilogue_case(wide));
}

}  // namespace lazuli::conformance
