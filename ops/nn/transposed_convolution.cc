// Each position of the image sums over the taps that meet it, so no two points write one element. Near the edges some
// of those taps have no feature, and read a border of zeros instead. They are no terms of the sum, so a filter that is
// infinite or NaN must not be multiplied by them.
#include "lazuli/ops/nn/transposed_convolution.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "lazuli/base/host_memory.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/shape/border.h"

namespace lazuli {
namespace {

/// Position i of the image meets tap k of window o where i + padding = o * stride + k * dilation. So positions that are
/// a stride apart meet the same taps, and each such phase is a convolution of its own, with a stride of 1.
std::vector<ConvolutionWalk> phases_of(const Window& window, int64_t size) {
  const auto [taps, stride, padding, dilation] = window;
  const int64_t common = std::gcd(stride, dilation);
  std::vector<ConvolutionWalk> phases;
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

class TransposedConvolution {
 public:
  TransposedConvolution(Recorder& recorder, const ConvolutionParts& parts, const ConvolutionGeometry& geometry)
      : recorder_(recorder), geometry_(geometry), parts_(parts), border_(parts[kFeatures].shape().rank()) {
    for (int axis = 1; axis <= spatial_axes(); ++axis) add_phases_along(axis);
    parts_[kFeatures] = with_border(recorder, parts[kFeatures], border_, 0);
  }

  void record(const Operand& may_not_be_finite) {
    const Limits& limits = Recording::of(recorder_).limits();
    const Operand image = parts_[kImage];
    if (border_.empty() || phases_.empty()) {
      record_products(image);
    } else if (limits.skips_guarded_kernels) {
      record_with_fallback(image, may_not_be_finite);
    } else if (loops_of(image, phases_[0]).is_depthwise() || !limits.has(KernelKind::kMatmul)) {
      record_term_by_term(image, std::nullopt);
    } else {
      record_through_columns(image);
    }
  }

 private:
  /// A walk for each spatial axis.
  using Walks = std::vector<ConvolutionWalk>;

  int spatial_axes() const { return static_cast<int>(geometry_.windows.size()); }

  /// Combines the phases so far with each along `axis`, and widens the border to what those read.
  void add_phases_along(int axis) {
    const int64_t size = geometry_.shapes[kImage][axis];
    const std::vector<ConvolutionWalk> walks = phases_of(geometry_.windows[axis - 1], size);
    int64_t covered = 0;
    for (const ConvolutionWalk& walk : walks) {
      const int64_t start = walk.starts[kFeatures];
      border_.before[axis] = std::max(border_.before[axis], -start - (walk.taps - 1) * walk.tap_steps[kFeatures]);
      border_.after[axis] = std::max(border_.after[axis], start + walk.places - geometry_.shapes[kFeatures][axis]);
      covered += walk.places;
    }
    if (covered < size) covers_image_ = false;

    for (const Walks& earlier : std::exchange(phases_, {})) {
      for (ConvolutionWalk walk : walks) {
        walk.starts[kFeatures] += border_.before[axis];
        phases_.emplace_back(earlier).push_back(walk);
      }
    }
  }

  /// `image`, with zeros at the positions that no tap meets.
  Operand prepared(const Operand& image) { return covers_image_ ? image : recorder_.cleared(image); }

  ConvolutionLoops loops_of(const Operand& image, const Walks& phase) const {
    return {{image, parts_[kFilters], parts_[kFeatures]}, geometry_.groups, phase};
  }

  /// For each spatial axis, the coordinate in the bordered features, over a domain that starts as ConvolutionLoops's.
  std::vector<View> coordinates_of(const Walks& phase, size_t rank) const {
    std::vector<View> coordinates;
    for (int axis = 0; axis < spatial_axes(); ++axis) {
      View& view = coordinates.emplace_back(View{.offset = phase[axis].starts[kFeatures], .strides = Sizes(rank, 0)});
      view.strides[1 + axis] = phase[axis].place_steps[kFeatures];
      view.strides[1 + spatial_axes() + axis] = phase[axis].tap_steps[kFeatures];
    }
    return coordinates;
  }

  /// `term`, or 0 if those coordinates are in the border.
  Scalar unless_in_border(std::span<const Scalar> coordinates, Scalar term) const {
    for (int axis = 1; axis <= spatial_axes(); ++axis) {
      const auto first = static_cast<double>(border_.before[axis]);
      const double end = first + static_cast<double>(geometry_.shapes[kFeatures][axis]);
      term = where(both(first <= coordinates[axis - 1], coordinates[axis - 1] < end), term, 0);
    }
    return term;
  }

  /// A product for each phase. It is the fastest way, and right if the filters are finite or there is no border.
  void record_products(const Operand& output) {
    const Operand image = prepared(output);
    for (const Walks& phase : phases_) loops_of(image, phase).record(recorder_, kImage);
  }

  /// A plain sum for each phase. With a `guard`, the image is needed only if that is set.
  void record_term_by_term(const Operand& output, const std::optional<Operand>& guard) {
    const Operand image = prepared(output);
    for (const Walks& phase : phases_) {
      const ConvolutionLoops loops = loops_of(image, phase);
      const Shape domain(loops.domain);
      std::vector<View> inputs = coordinates_of(phase, loops.domain.size());
      inputs.insert(inputs.end(), {loops.views[kFilters], loops.views[kFeatures]});
      if (guard) inputs.push_back(broadcast_view(*guard, domain));
      recorder_.reduce(Opcode::kAdd, domain, inputs, loops.views[kImage], [&](std::span<const Scalar> loads) {
        const Scalar term = unless_in_border(loads, loads[spatial_axes()] * loads[spatial_axes() + 1]);
        return guard ? where(loads.back(), term, 0) : term;
      });
      if (guard) Recording::of(recorder_).last_kernel().guard = guard->tensor;
    }
  }

  void record_with_fallback(const Operand& image, const Operand& may_not_be_finite) {
    const Operand fallback = recorder_.temporary(image.type);
    const Operand products = recorder_.temporary(image.type);
    record_term_by_term(fallback, may_not_be_finite);
    record_products(products);
    recorder_.map(image.shape(),
                  {broadcast_view(may_not_be_finite, image.shape()), dense_view(fallback), dense_view(products)},
                  dense_view(image), [](auto x) { return where(x[0], x[1], x[2]); });
  }

  /// One product gives each feature's contribution through each tap, and each position then adds up its own. A BLAS
  /// would need a copy of the overlapping views anyway, which is about as large as these columns.
  void record_through_columns(const Operand& output) {
    const Shape& filters = parts_[kFilters].shape();
    const int64_t groups = geometry_.groups;
    const int64_t channels = filters[-2];
    const int64_t features = filters[-1];
    const int64_t taps = filters.elements() / (channels * features);
    const int64_t windows = dense_strides(parts_[kFeatures].shape())[0] / features;
    const int64_t samples = output.shape()[0];
    const int64_t image_channels = groups * channels;

    const Operand columns = recorder_.temporary({output.type.dtype, {samples, windows, taps, image_channels}});
    const Sizes steps = dense_strides(columns.shape());
    recorder_.matmul({samples, windows, taps, groups, channels, features / groups},
                     strided_view(parts_[kFeatures], {windows * features, features, 0, features / groups, 0, 1}),
                     strided_view(parts_[kFilters], {0, 0, channels * features, features / groups, features, 1}),
                     strided_view(columns, {steps[0], steps[1], steps[2], channels, 1, 0}));

    // A distance in the columns, for the same move in the features and in the filters.
    const auto in_columns = [&](int64_t in_features, int64_t in_filters) {
      return in_features / features * steps[1] + in_filters / (channels * features) * steps[2];
    };
    const Operand image = prepared(output);
    for (const Walks& phase : phases_) {
      const ConvolutionLoops loops = loops_of(image, phase);
      const View& of_features = loops.views[kFeatures];
      const View& of_filters = loops.views[kFilters];
      Sizes domain;
      View terms = strided_view(columns, {}, in_columns(of_features.offset, of_filters.offset));
      View sums = strided_view(image, {}, loops.views[kImage].offset);
      for (int axis = 0; axis <= 2 * spatial_axes(); ++axis) {
        domain.push_back(loops.domain[axis]);
        terms.strides.push_back(in_columns(of_features.strides[axis], of_filters.strides[axis]));
        sums.strides.push_back(loops.views[kImage].strides[axis]);
      }
      domain.push_back(image_channels);
      terms.strides.push_back(1);
      sums.strides.push_back(1);

      std::vector<View> inputs = coordinates_of(phase, domain.size());
      inputs.push_back(terms);
      recorder_.reduce(Opcode::kAdd, Shape(domain), inputs, sums,
                       [&](std::span<const Scalar> loads) { return unless_in_border(loads, loads.back()); });
    }
  }

  Recorder& recorder_;
  const ConvolutionGeometry& geometry_;
  /// The features have their border.
  ConvolutionParts parts_;
  Border border_;
  std::vector<Walks> phases_ = {{}};
  bool covers_image_ = true;
};

}  // namespace

void record_transposed_convolution(Recorder& recorder, const ConvolutionParts& parts,
                                   const ConvolutionGeometry& geometry, const Operand& may_not_be_finite) {
  TransposedConvolution(recorder, parts, geometry).record(may_not_be_finite);
}

}  // namespace lazuli
