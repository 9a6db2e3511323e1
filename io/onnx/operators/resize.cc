// One axis after the other: each new element is a weighted sum of a few old ones, whose places are known at import.
#include <algorithm>
#include <cmath>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

struct Stretch {
  int axis;
  double from;
  double to;
  double scale;
  /// The region that is resized, as shares of the axis.
  double start = 0;
  double end = 1;
};

class Resampler {
 public:
  /// Before opset 11 there was no choice of coordinates or rounding.
  explicit Resampler(In in)
      : in_(in),
        mode_(in.text("mode", "nearest")),
        coordinates_(in.text("coordinate_transformation_mode", in.opset < 11 ? "asymmetric" : "half_pixel")),
        rounding_(in.text("nearest_mode", "round_prefer_floor")),
        cubic_(in.number("cubic_coeff_a", -0.75)),
        antialiases_(in.flag("antialias")),
        excludes_outside_(in.flag("exclude_outside")) {}

  bool crops() const { return coordinates_ == "tf_crop_and_resize"; }

  Value apply(const Value& x, const Stretch& stretch) const {
    const int reach = reach_of(stretch);
    std::vector<double> sources(static_cast<size_t>(stretch.to));
    std::vector<double> totals(sources.size());
    for (size_t i = 0; i < sources.size(); ++i) {
      sources[i] = source_of(static_cast<double>(i), stretch);
      for (int tap = 1 - reach; tap <= reach; ++tap) totals[i] += weight_of(sources[i], tap, stretch);
    }
    const auto table = [&](Type type, auto element) {
      return Value::tabulate(x.graph(), type, {std::ssize(sources)},
                             [&](const Sizes& place) { return Number{element(sources[place[0]], totals[place[0]])}; });
    };
    const auto taken = [&](auto place_of) {
      const auto within = [&](double source, double) { return std::clamp(place_of(source), 0.0, stretch.from - 1); };
      return index_selected(x, stretch.axis, integers_of(table(Type::kInt64, within)));
    };
    std::optional<Value> y;
    if (mode_ == "nearest") y = taken([&](double source) { return nearest_to(source, stretch); });
    for (int tap = 1 - reach; tap <= reach; ++tap) {
      const Value weights = table(x.type(), [&](double source, double total) {
        return total == 0 ? 0 : weight_of(source, tap, stretch) / total;
      });
      if (weights.uniform() == 0) continue;
      const Value term = binary(Opcode::kMul, taken([&](double source) { return std::floor(source) + tap; }),
                                along_axis(weights, stretch.axis, x.rank()));
      y = y ? binary(Opcode::kAdd, *y, term) : term;
    }
    if (!y) refuse("no element of axis %d has any weight", stretch.axis);
    if (!crops()) return *y;
    const Value is_inside =
        table(Type::kBool, [&](double at, double) { return at >= 0 && at <= stretch.from - 1 ? 1.0 : 0; });
    return selected(along_axis(is_inside, stretch.axis, x.rank()), *y,
                    in_.scalar(in_.number("extrapolation_value", 0)));
  }

 private:
  double source_of(double place, const Stretch& stretch) const {
    const auto [axis, from, to, scale, start, end] = stretch;
    if (coordinates_ == "asymmetric") return place / scale;
    if (coordinates_ == "tf_half_pixel_for_nn") return (place + 0.5) / scale;
    if (coordinates_ == "align_corners") return to > 1 ? place * (from - 1) / (to - 1) : 0;
    if (crops()) return (from - 1) * (to > 1 ? start + place * (end - start) / (to - 1) : (start + end) / 2);
    if (coordinates_ == "pytorch_half_pixel" && to <= 1) return 0;
    const double offset = coordinates_ == "half_pixel_symmetric" ? (from - to / scale) / 2 : 0;
    return offset + (place + 0.5) / scale - 0.5;
  }

  double nearest_to(double exact, const Stretch& stretch) const {
    const auto source = static_cast<float>(exact);  // A place that falls on a border must not miss it by a hair.
    if (in_.opset < 11) return stretch.scale < 1 ? std::ceil(source) : std::floor(source);
    if (rounding_ == "floor") return std::floor(source);
    if (rounding_ == "ceil") return std::ceil(source);
    return rounding_ == "round_prefer_ceil" ? std::floor(source + 0.5) : std::ceil(source - 0.5);
  }

  /// Against aliasing, the filter widens as the image shrinks.
  double sharpness(const Stretch& stretch) const { return antialiases_ ? std::min(stretch.scale, 1.0) : 1; }

  /// How many old elements on each side a new one takes.
  int reach_of(const Stretch& stretch) const {
    constexpr double kMaxReach = 128;
    const double reach = mode_ == "nearest" ? 0 : std::ceil((mode_ == "cubic" ? 2 : 1) / sharpness(stretch));
    if (reach > kMaxReach) refuse("antialias would take over %g elements for each", 2 * kMaxReach);
    if (const double weights = stretch.to * std::max(2 * reach, 1.0); weights > kMaxKnownElements)
      refuse("axis %d would need %.0f weights; the limit is 2^20", stretch.axis, weights);
    return static_cast<int>(reach);
  }

  double weight_of(double source, int tap, const Stretch& stretch) const {
    const double place = std::floor(source) + tap;
    if ((place < 0 || place >= stretch.from) && excludes_outside_) return 0;
    const double d = std::abs(place - source) * sharpness(stretch);
    if (mode_ != "cubic") return std::max(1 - d, 0.0);
    if (d <= 1) return ((cubic_ + 2) * d - (cubic_ + 3)) * d * d + 1;
    return d < 2 ? cubic_ * (((d - 5) * d + 8) * d - 4) : 0;
  }

  In in_;
  std::string mode_;
  std::string coordinates_;
  std::string rounding_;
  double cubic_;
  bool antialiases_;
  bool excludes_outside_;
};

/// With "sizes", the policy may ask for one scale on all axes.
void keep_aspect_ratio(In in, std::vector<Stretch>& stretches) {
  const std::string policy = in.text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || stretches.empty()) return;
  const auto [least, most] = std::ranges::minmax(stretches, {}, &Stretch::scale);
  for (Stretch& stretch : stretches) {
    stretch.scale = (policy == "not_larger" ? least : most).scale;
    stretch.to = std::floor(stretch.scale * stretch.from + 0.5);
  }
}

std::vector<Stretch> stretches_of(In in, bool crops) {
  const Value& x = in[0];
  const auto axes = in.get<Sizes>("axes", integers_of(arange(in.graph, x.rank())));
  require(resolve_axes(axes, x.shape()));
  const std::optional<Value> scales = in.attribute_or_input("scales", in.opset < 11 ? 1 : 2);
  const bool has_sizes = in.has(3) && in[3].shape().elements() > 0;
  if (!has_sizes && !scales) refuse("it has neither scales nor sizes");
  const std::span<const Number> targets = (has_sizes ? in[3] : *scales).numbers();
  const std::span<const Number> region = in.has(1) && crops ? in[1].numbers() : std::span<const Number>();
  if (targets.size() != axes.size() || (!region.empty() && region.size() != 2 * axes.size()))
    refuse("its sizes, scales or region are not for %d axes", axes.size());

  std::vector<Stretch> stretches;
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch stretch = {x.axis(axes[i])};
    if (!region.empty())
      stretch = {.axis = stretch.axis, .start = region[i].plain(), .end = region[axes.size() + i].plain()};
    const bool stays =
        stretch.start == 0 && stretch.end == 1 && targets[i] == Number{1, has_sizes ? Unit::kBatchSize : Unit::kOne};
    if (x.size(axes[i]) == kBatch && stays && in.text("keep_aspect_ratio_policy", "stretch") == "stretch") continue;
    stretch.from = static_cast<double>(x.fixed_size(axes[i]));
    stretch.scale = has_sizes ? targets[i].plain() / stretch.from : targets[i].plain();
    stretch.to = has_sizes ? targets[i].plain() : std::floor(static_cast<float>(stretch.from * stretch.scale));
    stretches.push_back(stretch);
  }
  if (has_sizes) keep_aspect_ratio(in, stretches);
  return stretches;
}

Outputs resampled(In in) {
  if (!in[0].is_float() && in.text("mode", "nearest") != "nearest") refuse("only floats can be interpolated");
  const Resampler resampler(in);
  Value y = in[0];
  for (const Stretch& stretch : stretches_of(in, resampler.crops())) {
    const bool is_sound =
        stretch.from >= 1 && stretch.to >= 1 && std::isfinite(stretch.start) && std::isfinite(stretch.end);
    if (!is_sound) refuse("axis %d cannot go from %g to %g elements", stretch.axis, stretch.from, stretch.to);
    if (stretch.scale != 1 || stretch.start != 0 || stretch.end != 1) y = resampler.apply(y, stretch);
  }
  return y;
}

constexpr auto kResizing = std::to_array<Operator>({
    {"Resize", resampled,
     "antialias axes coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
     "asymmetric|tf_crop_and_resize|tf_half_pixel_for_nn cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy=stretch|not_larger|not_smaller mode=nearest|linear|cubic "
     "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil"},
    {"Upsample", resampled, "mode=nearest|linear|bilinear scales"},
});

}  // namespace

std::span<const Operator> resize_operators() { return kResizing; }

}  // namespace lazuli::onnx_import
