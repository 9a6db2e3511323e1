// Each part is a product over [n, places..., taps..., groups, channels, features], through views that overlap.
#include "lazuli/ops/layers/convolution_product.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "lazuli/device/host_memory.h"
#include "lazuli/device/shape_rules.h"
#include "lazuli/device/status.h"
#include "lazuli/ops/custom.h"
#include "lazuli/ops/layers/border.h"

namespace lazuli {
namespace {

using Parts = std::array<Operand, 3>;
using PerPart = std::array<int64_t, 3>;

/// How a product walks one spatial axis. Steps and starts count along that axis of each part.
struct Walk {
  int64_t places;
  PerPart place_steps;
  int64_t taps;
  PerPart tap_steps;
  PerPart starts;
};

std::array<ConvolutionPart, 2> inputs_for(ConvolutionPart output) {
  return {output == kImage ? kFilters : kImage, output == kFeatures ? kFilters : kFeatures};
}

void record_product(Recorder& recorder, const Parts& parts, ConvolutionPart output, int64_t groups,
                    const std::vector<Walk>& walks) {
  const int count = static_cast<int>(walks.size());
  const int64_t channels = parts[kFilters].shape()[count];
  const int64_t features = parts[kFilters].shape()[count + 1] / groups;
  const std::array strides = {dense_strides(parts[kImage].shape()), dense_strides(parts[kFilters].shape()),
                              dense_strides(parts[kFeatures].shape())};
  const auto in_elements = [&](int axis, const PerPart& steps) {
    return PerPart{steps[kImage] * strides[kImage][1 + axis], steps[kFilters] * strides[kFilters][axis],
                   steps[kFeatures] * strides[kFeatures][1 + axis]};
  };

  Sizes domain;
  std::array views = {strided_view(parts[kImage], {}), strided_view(parts[kFilters], {}),
                      strided_view(parts[kFeatures], {})};
  const auto add_axis = [&](int64_t extent, const PerPart& steps) {
    domain.push_back(extent);
    for (int part = 0; part < 3; ++part) views[part].strides.push_back(steps[part]);
  };
  add_axis(parts[kImage].shape()[0], {strides[kImage][0], 0, strides[kFeatures][0]});
  for (int axis = 0; axis < count; ++axis) {
    add_axis(walks[axis].places, in_elements(axis, walks[axis].place_steps));
    for (int part = 0; part < 3; ++part) views[part].offset += in_elements(axis, walks[axis].starts)[part];
  }
  for (int axis = 0; axis < count; ++axis) add_axis(walks[axis].taps, in_elements(axis, walks[axis].tap_steps));
  add_axis(groups, {channels, features, features});
  add_axis(channels, {1, groups * features, 0});
  add_axis(features, {0, 1, 1});

  const auto [first, second] = inputs_for(output);
  if (groups > 1 && channels == 1 && features == 1) {
    // Depthwise, a matrix product would have one column. A plain sum runs along the groups instead.
    recorder.reduce(Opcode::kAdd, Shape(domain), {views[first], views[second]}, views[output],
                    [](auto x) { return x[0] * x[1]; });
  } else {
    recorder.matmul(Shape(domain), views[first], views[second], views[output]);
  }
}

/// The features or the filters: each window of the padded image meets each tap.
void record_over_windows(Recorder& recorder, Parts parts, ConvolutionPart output, const ConvolutionGeometry& geometry) {
  Border border(parts[kImage].shape().rank());
  std::vector<Walk> walks;
  for (const Window& window : geometry.windows) {
    const int axis = 1 + static_cast<int>(walks.size());
    border.before[axis] = border.after[axis] = window.padding;
    walks.push_back({parts[kFeatures].shape()[axis], {window.stride, 0, 1}, window.size, {window.dilation, 1, 0}, {}});
  }
  parts[kImage] = with_border(recorder, parts[kImage], border, 0);
  record_product(recorder, parts, output, geometry.groups, walks);
}

/// Position i of the image meets tap k of window o where i + padding = o * stride + k * dilation. So positions that are
/// a stride apart meet the same taps, and each such phase is a convolution of its own, with a stride of 1.
std::vector<Walk> phases_of(const Window& window, int64_t size) {
  const auto [taps, stride, padding, dilation] = window;
  const int64_t common = std::gcd(stride, dilation);
  std::vector<Walk> phases;
  for (int64_t tap = 0; tap < std::min(taps, stride / common); ++tap) {
    const int64_t shift = tap * dilation - padding;
    const int64_t position = (shift % stride + stride) % stride;
    if (position >= size) continue;
    phases.push_back({.places = divide_up(size - position, stride),
                      .place_steps = {stride, 0, 1},
                      .taps = divide_up(taps - tap, stride / common),
                      .tap_steps = {0, stride / common, -dilation / common},
                      .starts = {position, tap, (position - shift) / stride}});
  }
  return phases;
}

/// The image: each of its positions sums over the taps that meet it, so no two points write one element.
void record_over_positions(Recorder& recorder, Parts parts, const ConvolutionGeometry& geometry) {
  Border border(parts[kFeatures].shape().rank());
  std::vector<std::vector<Walk>> combinations = {{}};
  for (int axis = 1; axis <= std::ssize(geometry.windows); ++axis) {
    const int64_t size = parts[kImage].shape()[axis];
    const std::vector<Walk> phases = phases_of(geometry.windows[axis - 1], size);
    int64_t covered = 0;
    for (const Walk& phase : phases) {
      const int64_t start = phase.starts[kFeatures];
      border.before[axis] = std::max(border.before[axis], -start - (phase.taps - 1) * phase.tap_steps[kFeatures]);
      border.after[axis] = std::max(border.after[axis], start + phase.places - parts[kFeatures].shape()[axis]);
      covered += phase.places;
    }
    if (covered < size) parts[kImage] = recorder.cleared(parts[kImage]);
    for (const std::vector<Walk>& earlier : std::exchange(combinations, {})) {
      for (Walk phase : phases) {
        phase.starts[kFeatures] += border.before[axis];
        combinations.emplace_back(earlier).push_back(phase);
      }
    }
  }
  parts[kFeatures] = with_border(recorder, parts[kFeatures], border, 0);
  for (const std::vector<Walk>& walks : combinations) record_product(recorder, parts, kImage, geometry.groups, walks);
}

/// The padded copy must be a tensor, and each phase is a kernel of its own. It allocates nothing, as a step may call
/// it.
absl::Status check_extent(const ConvolutionGeometry& geometry, ConvolutionPart output) {
  constexpr int64_t kMostPhases = 4096;
  Shape padded = geometry.shapes[output == kImage ? kFeatures : kImage];
  int64_t phases = 1;
  for (int axis = 1; axis <= std::ssize(geometry.windows); ++axis) {
    const Window& window = geometry.windows[axis - 1];
    padded = with_size(padded, axis,
                       padded[axis] + 2 * (output == kImage ? window.span() / window.stride + 1 : window.padding));
    phases *= std::min(window.size, window.stride);
  }
  if (output == kImage && phases > kMostPhases) {
    return invalid("transposed, its kernel and stride make %d phases, and the limit is %d", phases, kMostPhases);
  }
  return within("with its padding", check_shape(padded));
}

std::string settings_of(const ConvolutionGeometry& geometry, ConvolutionPart output) {
  constexpr std::array kNames = {"image", "filters", "features"};
  std::string text =
      formatted("%s %s, groups=%d", kNames[output], geometry.shapes[output].to_string(), geometry.groups);
  for (const Window& window : geometry.windows) text += ", " + window.to_string();
  return text;
}

}  // namespace

Convolution::Convolution(ConvolutionGeometry geometry, ConvolutionPart output)
    : DeviceOperation("Convolution", settings_of(geometry, output)), geometry_(std::move(geometry)), output_(output) {}

absl::StatusOr<TensorType> Convolution::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat, kAnyFloat}));
  for (int i = 0; i < 2; ++i)
    LZ_RETURN_IF_ERROR(expect_shape("an input", inputs[i], geometry_.shapes[inputs_for(output_)[i]]));
  LZ_RETURN_IF_ERROR(check_extent(geometry_, output_));
  return TensorType{inputs[0].type.dtype, geometry_.shapes[output_]};
}

void Convolution::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  Parts parts;
  parts[output_] = output;
  for (int i = 0; i < 2; ++i) parts[inputs_for(output_)[i]] = inputs[i];
  if (output_ == kImage) return record_over_positions(recorder, parts, geometry_);
  record_over_windows(recorder, parts, output_, geometry_);
}

TensorRef convolve(const ConvolutionGeometry& geometry, ConvolutionPart output, const std::array<TensorRef, 3>& parts) {
  const std::array inputs = inputs_for(output);
  return add_custom(std::make_shared<Convolution>(geometry, output), {parts[inputs[0]], parts[inputs[1]]},
                    [=](const Backward& backward) {
                      std::array<TensorRef, 3> turned;
                      turned[output] = backward.gradient;
                      turned[inputs[1 - backward.which]] = backward.inputs[1 - backward.which];
                      return convolve(geometry, inputs[backward.which], turned);
                    });
}

}  // namespace lazuli
