#include "lazuli/ops/nn/convolution_loops.h"

#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {

ConvolutionLoops::ConvolutionLoops(const ConvolutionParts& parts, int64_t groups,
                                   const std::vector<ConvolutionWalk>& walks)
    : views{strided_view(parts[kImage], {}), strided_view(parts[kFilters], {}), strided_view(parts[kFeatures], {})} {
  const int count = static_cast<int>(walks.size());
  const int64_t channels = parts[kFilters].shape()[count];
  const int64_t features = parts[kFilters].shape()[count + 1] / groups;
  const std::array strides = {dense_strides(parts[kImage].shape()), dense_strides(parts[kFilters].shape()),
                              dense_strides(parts[kFeatures].shape())};
  const auto in_elements = [&](int axis, const PerPart& steps) {
    return PerPart{steps[kImage] * strides[kImage][1 + axis], steps[kFilters] * strides[kFilters][axis],
                   steps[kFeatures] * strides[kFeatures][1 + axis]};
  };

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
}

bool ConvolutionLoops::is_depthwise() const {
  const Shape sizes(domain);
  return sizes[-3] > 1 && sizes[-2] == 1 && sizes[-1] == 1;
}

void ConvolutionLoops::record(Recorder& recorder, ConvolutionPart output) const {
  const auto [first, second] = inputs_for(output);
  if (is_depthwise()) {
    // A matrix product would have one column. A plain sum runs along the groups instead.
    recorder.reduce(Opcode::kAdd, Shape(domain), {views[first], views[second]}, views[output],
                    [](auto x) { return x[0] * x[1]; });
  } else {
    recorder.matmul(Shape(domain), views[first], views[second], views[output]);
  }
}

}  // namespace lazuli
