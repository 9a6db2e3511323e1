// Operators that read an image between its pixels, at places that the model computes.
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// A pixel along one axis that a sample reads, and its weight there.
struct Tap {
  Value position;
  Value weight;
};

using Taps = std::vector<Tap>;

Value size_like(const Value& x, Dim size) { return cast_to(size_value(x.graph(), size), x.type()); }

/// The nearest pixel that the axis has, as an index. A NaN has already made the weight NaN, so any pixel will do for
/// it.
Value nearest_pixel(const Value& position, Dim size) {
  const Value inside = binary(Opcode::kMin, position, size_like(position, size - 1));
  return cast_to(selected(binary(Opcode::kLess, size_like(position, 0), inside), inside, size_like(position, 0)),
                 Type::kInt32, Undefined::kIsMasked);
}

Taps linear_taps(const Value& position) {
  const Value low = unary(Opcode::kFloor, position);
  return {{low, low + 1 - position}, {low + 1, position - low}};
}

/// Keys' cubic convolution, with a = -0.75.
Taps cubic_taps(const Value& position) {
  const Value low = unary(Opcode::kFloor, position);
  const Value fraction = position - low;
  const auto near = [](const Value& d) { return (d * 1.25 - 2.25) * d * d + 1; };
  const auto far = [](const Value& d) { return (((d - 5) * d + 8) * d - 4) * -0.75; };
  const Value rest = low + 1 - position;
  return {{low - 1, far(fraction + 1)}, {low, near(fraction)}, {low + 1, near(rest)}, {low + 2, far(rest + 1)}};
}

/// Each pairing of a tap along the earlier axes, whose position is an index into those when flattened, with one along
/// the next.
Taps crossed(const Taps& earlier, const Taps& next, Dim next_size) {
  Taps all;
  for (const Tap& a : earlier) {
    for (const Tap& b : next)
      all.push_back({a.position * size_like(a.position, next_size) + b.position, a.weight * b.weight});
  }
  return all;
}

class GridSampler {
 public:
  explicit GridSampler(In in)
      : mode_(in.text("mode", "linear")),
        padding_(in.text("padding_mode", "zeros")),
        aligns_corners_(in.flag("align_corners")) {}

  /// For coordinates from -1 to 1 along an axis of `size`.
  Taps taps(const Value& coordinates, Dim size) const {
    const Value fractions = (coordinates + 1) * 0.5;
    Value position =
        aligns_corners_ ? fractions * size_like(fractions, size - 1) : fractions * size_like(fractions, size) - 0.5;
    const bool is_cubic = mode_.ends_with("cubic");
    if (!is_cubic) position = brought_inside(position, size);

    Taps all = is_cubic ? cubic_taps(position) : linear_taps(position);
    if (mode_ == "nearest") all = {{unary(Opcode::kRound, position), size_like(position, 1)}};
    for (Tap& tap : all) {
      const Value pixel = nearest_pixel(is_cubic ? brought_inside(tap.position, size) : tap.position, size);
      if (padding_ == "zeros")
        tap.weight = tap.weight *
                     cast_to(binary(Opcode::kEqual, cast_to(pixel, position.type()), tap.position), position.type());
      tap.position = pixel;
    }
    return all;
  }

 private:
  Value brought_inside(Value position, Dim size) const {
    if (padding_ == "zeros") return position;
    if (padding_ == "reflection") {
      const double edge = aligns_corners_ ? 0 : -0.5;
      const Value span = size_like(position, aligns_corners_ ? max(size - 1, 1) : size);
      position = span - unary(Opcode::kAbs, floored_remainder(position - edge, span * 2) - span) + edge;
    }
    return binary(Opcode::kMin, binary(Opcode::kMax, position, 0), size_like(position, size - 1));
  }

  std::string mode_;
  std::string padding_;
  bool aligns_corners_;
};

/// x is [n, c, ...], and the grid [n, ..., spatial axes], with the coordinate of the last axis first.
Outputs translate_grid_sample(In in) {
  const Value& x = in[0];
  const int axes = x.rank() - 2;
  const Value grid = cast_to(with_equal_size(in[1], 0, x.size(0)), x.type());
  if (axes < 1 || axes > 3 || grid.rank() != x.rank() || grid.size(-1) != axes)
    refuse("the grid %s is not for %s, with 1 to 3 spatial axes", grid.shape().to_string(), x.shape().to_string());

  const Dim samples = flattened_size(grid.shape(), 1, axes + 1);
  const Value points = reshaped(grid, {x.size(0), samples, axes});
  const GridSampler sampler(in);
  Taps taps;
  for (int axis = 0; axis < axes; ++axis) {
    const Taps own =
        sampler.taps(reshaped(sliced(points, 2, axes - 1 - axis, 1), {x.size(0), 1, samples}), x.size(2 + axis));
    taps = axis == 0 ? own : crossed(taps, own, x.size(2 + axis));
  }

  const Value pixels = reshaped(x, {x.size(0), x.size(1), flattened_size(x.shape(), 2, x.rank())});
  Value total = in.scalar(0);
  for (const Tap& tap : taps) {
    const Value read =
        gather(pixels.tensor(), expanded(tap.position, with_size(pixels.shape(), 2, samples)).tensor(), 2);
    // What lies outside adds nothing, even if the pixel that stands in for it is not finite.
    total = total + selected(cast_to(tap.weight, Type::kBool), read, in.scalar(0)) * tap.weight;
  }
  return reshaped(total, with_axis(without_axis(grid.shape(), axes + 1), 1, x.size(1)));
}

/// The grid for GridSample that applies the matrices [n, axes, axes + 1] to an image of the given shape.
Outputs translate_affine_grid(In in) {
  const Shape image = shape_from(in.sizes(1));
  if (image.rank() < 4 || image.rank() > 5) refuse("%s is no shape of an image or a volume", image.to_string());
  const Shape spatial = without_axis(without_axis(image, 0), 0);
  const Shape column = with_axis(spatial, spatial.rank(), 1);

  std::vector<Value> coordinates;
  for (int axis = spatial.rank() - 1; axis >= 0; --axis) {
    const Dim size = spatial.dim(axis);
    const Value doubled = cast_to(iota(in.graph, size) * 2 - size_value(in.graph, size - 1), in[0].type());
    const Value centers = doubled / size_like(doubled, in.flag("align_corners") ? max(size - 1, 1) : size);
    coordinates.push_back(expanded(along_axis(centers, axis, column.rank()), column));
  }
  coordinates.push_back(expanded(in.scalar(1), column));
  const Value points = reshaped(concatenated(coordinates, spatial.rank()), {spatial.count(), spatial.rank() + 1});
  const Value grid = numpy_matmul(points, transposed(in[0], {0, 2, 1}));
  return reshaped(grid, with_axis(with_size(column, spatial.rank(), spatial.rank()), 0, grid.size(0)));
}

/// The samples of all regions along one axis, as [regions, bins, samples in a bin].
struct RegionSamples {
  /// `axis` is 0 for the height, and 1 for the width.
  RegionSamples(In in, int axis)
      : counts(in.scalar(static_cast<Exact>(in.integer("sampling_ratio", 0)))), is_sample(counts) {
    const bool is_aligned =
        in.text("coordinate_transformation_mode", in.opset < 16 ? "output_half_pixel" : "half_pixel") == "half_pixel";
    const auto edge = [&](int64_t column) {
      return along_axis(sliced(in[1], 1, column, 1), 0, 3) * in.number("spatial_scale", 1) - (is_aligned ? 0.5 : 0);
    };
    const Value start = edge(1 - axis);
    const Value extent = is_aligned ? edge(3 - axis) - start : binary(Opcode::kMax, edge(3 - axis) - start, 1);
    const int64_t bins = Number(in.integer(axis == 0 ? "output_height" : "output_width", 1)).integer();
    const Value bin_size = extent / bins;

    // Without a ratio, a bin has a sample for each pixel. All get as many as the largest, and the rest are masked.
    Dim most = Number(*counts.uniform()).whole();
    if (counts.uniform() <= 0) {
      counts = binary(Opcode::kMax, rounded_up(bin_size), 1);
      most =
          single_number(in.measurer->known(cast_to(maximum(max(counts.tensor(), {0, 1, 2}), 1), Type::kInt64))).whole();
    }
    const auto numbers = [&](Dim count, int along) {
      return along_axis(cast_to(iota(in.graph, count), start.type()), along, 3);
    };
    const Value position = start + (numbers(bins, 1) + (numbers(most, 2) + 0.5) / counts) * bin_size;
    is_sample = expanded(binary(Opcode::kLess, numbers(most, 2), counts), position.shape());

    // A sample up to a pixel outside reads the edge, and one further out gives 0.
    const Dim size = in[0].size(2 + axis);
    const auto within = [&](double low, Dim high) {
      return binary(Opcode::kMin, binary(Opcode::kMax, position, low), size_like(position, high));
    };
    const Value is_near = cast_to(binary(Opcode::kEqual, position, within(-1, size)), position.type());
    taps = linear_taps(within(0, size - 1));
    for (Tap& tap : taps) tap = {nearest_pixel(tap.position, size), tap.weight * is_near};
  }

  /// Moves all to their axes among [regions, rows, samples, columns, samples].
  void spread(int axis) {
    const auto placed = [&](const Value& x) {
      return reshaped(x, with_axis(with_axis(x.shape(), axis == 0 ? 3 : 1, 1), axis == 0 ? 3 : 1, 1));
    };
    is_sample = placed(is_sample);
    for (Tap& tap : taps) tap = {placed(tap.position), placed(tap.weight)};
  }

  Value counts;
  Value is_sample;
  Taps taps;
};

/// The inputs are x [n, c, h, w], the regions [r, 4], and for each the image that it lies in.
Outputs translate_roi_align(In in) {
  const Value& x = in[0];
  if (x.rank() != 4 || in[1].rank() != 2 || in[1].size(1) != 4) refuse("it takes images, and regions of 4 numbers");
  RegionSamples rows(in, 0);
  RegionSamples columns(in, 1);
  rows.spread(0);
  columns.spread(1);
  const Value images = along_axis(cast_to(with_equal_size(in[2], 0, in[1].size(0)), Type::kInt32), 0, 5);
  const Taps taps = crossed(crossed({{images, in.scalar(1)}}, rows.taps, x.size(2)), columns.taps, x.size(3));

  // As ONNX defines it, the maximum is over the weighted pixels, and not over their sums.
  const bool takes_maximum = in.text("mode", "avg") == "max";
  const auto with_channels = [](const Value& y) { return reshaped(y, with_axis(y.shape(), y.rank(), 1)); };
  const Value pixels = reshaped(transposed(x, {0, 2, 3, 1}), {x.size(0) * x.size(2) * x.size(3), x.size(1)});
  std::optional<Value> samples;
  for (const Tap& tap : taps) {
    const Value term = Value(embedding(tap.position.tensor(), pixels.tensor())) * with_channels(tap.weight);
    samples = samples ? binary(takes_maximum ? Opcode::kMax : Opcode::kAdd, *samples, term) : term;
  }
  const Value is_sample = with_channels(selected(rows.is_sample, columns.is_sample, rows.is_sample));
  const TensorRef kept = selected(is_sample, *samples, in.scalar(takes_maximum ? -INFINITY : 0)).tensor();
  if (takes_maximum) return transposed(max(kept, {2, 4}), {0, 3, 1, 2});
  return transposed(Value(sum(kept, {2, 4})) / along_axis(rows.counts * columns.counts, 0, 4), {0, 3, 1, 2});
}

constexpr auto kSamplingOperators = std::to_array<Operator>({
    {"AffineGrid", translate_affine_grid, "align_corners"},
    {"GridSample", translate_grid_sample,
     "align_corners mode=linear|bilinear|nearest|cubic|bicubic padding_mode=zeros|border|reflection"},
    {"RoiAlign", translate_roi_align,
     "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg|max output_height output_width "
     "sampling_ratio spatial_scale"},
});

}  // namespace

std::span<const Operator> sampling_operators() { return kSamplingOperators; }

}  // namespace lazuli::onnx_import
