// The normalisation operators. Where the graph has the same layer, it is used. The others are written out in
// arithmetic, in the form that the compiler fuses back into one kernel.
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

double epsilon_of(In in) { return in.number("epsilon", 1e-5); }

/// Flattens the axes from `first` on into one.
TensorRef as_rows(const Value& x, int first) {
  Sizes sizes(x.shape().sizes().begin(), x.shape().sizes().begin() + first);
  sizes.push_back(flattened_size(x.shape(), first, x.rank()).size());
  return reshaped(x, Shape(sizes)).tensor();
}

/// Some element of each group along `axes`, without a gradient. Of a row it is the first, and otherwise the largest.
TensorRef any_element(const TensorRef& x, const std::vector<int64_t>& axes) {
  const bool is_row = axes == std::vector<int64_t>{-1} && Value(x).size(-1).is_fixed();
  return stop_gradient(is_row ? slice(x, -1, 0, 1) : max(x, axes, /*keepdims=*/true));
}

/// (x - mean) / sqrt(variance + epsilon) along `axes`, with its intermediate results.
struct Standardized {
  Standardized(const TensorRef& x, const std::vector<int64_t>& axes, double epsilon) {
    // The rounding error of a mean grows with its size, and would remain in x - mean. Subtracting one element of the
    // group first makes the mean small.
    const TensorRef shift = any_element(x, axes);
    const TensorRef shifted = x - shift;
    const TensorRef shifted_mean = mean(shifted, axes, /*keepdims=*/true);
    center = shift + shifted_mean;
    centered = shifted - shifted_mean;

    variance = mean(square(centered), axes, /*keepdims=*/true);
    deviation = sqrt(variance + epsilon);
    result = centered / deviation;
  }

  TensorRef center;  ///< The mean of x.
  TensorRef centered;
  TensorRef variance;
  TensorRef deviation;
  TensorRef result;
};

/// The first input, in the type in which the attribute "stash_type" wants its statistics computed.
Value input_in_stash_type(In in) { return in_precision(in, "stash_type", in[0]); }

/// Casts an input to the type of the first. Newer opsets allow the two to differ.
Value like_first_input(In in, size_t input) { return cast_to(in[input], in[0].type()); }

/// x * scale + bias, where those are inputs 1 and 2, and have one number for each index along axis 1.
Value scaled_and_shifted(In in, const Value& x) {
  const int channels = x.axis(1);
  const TensorRef bias = along_axis(like_first_input(in, 2), channels, x.rank()).tensor();
  const TensorRef scale = along_axis(like_first_input(in, 1), channels, x.rank()).tensor();
  return x.tensor() * scale + bias;
}

/// In training mode, the second and third outputs are the updated running mean and variance.
Outputs batch_normalization_in_training(In in) {
  std::vector<int64_t> axes = {0};
  for (int axis = 2; axis < in[0].rank(); ++axis) axes.push_back(axis);
  const Standardized x(in.tensor(0), axes, epsilon_of(in));

  // ONNX's momentum is the weight of the old value, which is the opposite of PyTorch's.
  const double momentum = in.number("momentum", 0.9);
  const auto updated = [&](size_t input, const TensorRef& of_batch) {
    const Value& running = in[input];
    const TensorRef new_part = cast_to(reshape(of_batch, running.shape()), running.type()).tensor() * (1 - momentum);
    return Value(running.tensor() * momentum + new_part);
  };
  return std::vector{scaled_and_shifted(in, x.result), updated(3, x.center), updated(4, x.variance)};
}

Outputs translate_batch_normalization(In in) {
  const bool is_training = in.opset < 7 ? !in.flag("is_test") : in.flag("training_mode");

  // spatial=0 asks for separate statistics at each position. It makes no difference if the statistics are vectors
  // anyway.
  if (!in.flag("spatial", true) && (in[1].rank() > 1 || (is_training && in[0].rank() > 2)))
    refuse("spatial=0 is not supported with statistics for each place");
  if (is_training) return batch_normalization_in_training(in);

  const auto vector = [&](size_t input) { return like_first_input(in, input).tensor(); };
  return batch_norm(in.tensor(0), vector(1), vector(2), vector(3), vector(4),
                    {.epsilon = epsilon_of(in), .frozen_statistics = true});
}

/// Standardises each of `groups` groups of channels in each sample. The result is [n, groups, rest].
Value standardized_groups(In in, int64_t groups) {
  const Value x = input_in_stash_type(in);
  if (groups < 1 || x.fixed_size(1) % groups != 0)
    refuse("%d groups do not divide %d channels", groups, x.fixed_size(1));

  const Value rows = reshaped(x, {x.size(0), groups, flattened_size(x.shape(), 1, x.rank()) / groups});
  return cast_to(Standardized(rows.tensor(), {-1}, epsilon_of(in)).result, in[0].type());
}

Outputs translate_group_normalization(In in) {
  const Value groups = standardized_groups(in, in.integer("num_groups"));

  // Before opset 21, the scale and the bias have one number for each group, instead of each channel.
  if (in.opset < 21 && in[1].size(0) == groups.size(1)) return reshaped(scaled_and_shifted(in, groups), in[0].shape());
  return scaled_and_shifted(in, reshaped(groups, in[0].shape()));
}

/// This is a group normalisation in which each channel is its own group.
Outputs translate_instance_normalization(In in) {
  const Value channels = standardized_groups(in, in[0].fixed_size(1));
  return scaled_and_shifted(in, reshaped(channels, in[0].shape()));
}

/// Normalises over all axes from "axis" on. The optional outputs are the mean and the inverse standard deviation.
Outputs translate_layer_normalization(In in) {
  const Value x = input_in_stash_type(in);
  const int first = in.axis(-1);

  const auto is_row = [&](size_t input) { return in.has(input) && in[input].shape() == Shape{x.size(first)}; };
  const bool is_plain_layer = first == x.rank() - 1 && is_row(1) && is_row(2) && x.type() == in[0].type();
  if (is_plain_layer && !in.wants(1) && !in.wants(2))
    return layer_norm(x.tensor(), in.tensor(1), in.tensor(2), epsilon_of(in));

  const Standardized rows(as_rows(x, first), {-1}, epsilon_of(in));
  const TensorRef scaled = reshaped(cast_to(rows.result, in[0].type()), x.shape()).tensor() * in.tensor(1);
  const TensorRef y = in.has(2) ? scaled + in.tensor(2) : scaled;

  Shape statistics_shape = x.shape();
  for (int axis = first; axis < x.rank(); ++axis) statistics_shape = with_size(statistics_shape, axis, 1);
  return std::vector<Value>{y, reshaped(rows.center, statistics_shape), reshaped(1 / rows.deviation, statistics_shape)};
}

Outputs translate_rms_normalization(In in) {
  const TensorRef rows = as_rows(input_in_stash_type(in), in.axis(-1));
  const TensorRef rms = sqrt(mean(square(rows), {-1}, /*keepdims=*/true) + epsilon_of(in));
  return reshaped(cast_to(rows / rms, in[1].type()), in[0].shape()).tensor() * in.tensor(1);
}

/// Unlike the others, this operator adds its epsilon after taking the root.
Outputs translate_mean_variance_normalization(In in) {
  auto axes = in.get<Sizes>("axes", Sizes{0, 2, 3});
  if (axes.empty()) axes = integers_of(iota(in.graph, in[0].rank()));

  const Standardized x(in.tensor(0), {axes.begin(), axes.end()}, 0);
  return x.centered / (norm_from_squares(x.variance) + in.number("epsilon", 1e-9));
}

/// Divides by the L1 or L2 norm along an axis. A vector of zeros stays as it is.
Outputs translate_lp_normalization(In in) {
  const std::vector<int64_t> axes = {in.axis(-1)};
  const bool is_l2 = in.integer("p", 2) == 2;

  const TensorRef x = in.tensor(0) / rescaling_factor(in.tensor(0), axes);
  const TensorRef total = sum(is_l2 ? square(x) : abs(x), axes, /*keepdims=*/true);
  const TensorRef nonzero_total = where(equal(total, 0), 1, total);
  return x / (is_l2 ? sqrt(nonzero_total) : nonzero_total);
}

/// x / (bias + alpha / size * s)^beta, where s is the sum of squares over a window of `size` neighbouring channels.
Outputs translate_lrn(In in) {
  const Value& x = in[0];
  const int64_t size = in.integer("size");
  if (size < 1 || size > 1024) refuse("size must be 1 to 1024, not %d", size);

  const int channel_axis = x.axis(1);
  Sizes before(x.rank(), 0);
  Sizes after(x.rank(), 0);
  before[channel_axis] = (size - 1) / 2;
  after[channel_axis] = size / 2;
  const Value squares = padded(square(x.tensor()), before, after, in.scalar(0));

  const auto shifted_by = [&](int64_t start) {
    return sliced(squares, channel_axis, start, x.size(channel_axis)).tensor();
  };
  TensorRef total = shifted_by(0);
  for (int64_t start = 1; start < size; ++start) total = total + shifted_by(start);

  const double scale = in.number("alpha", 1e-4) / static_cast<double>(size);
  return x.tensor() / pow(in.number("bias", 1) + scale * total, in.number("beta", 0.75));
}

// The values of "stash_type" are ONNX's numbers for float, float16, double and bfloat16.
constexpr auto kNormalizations = std::to_array<Operator>({
    {"BatchNormalization", translate_batch_normalization, "epsilon is_test momentum spatial training_mode"},
    {"GroupNormalization", translate_group_normalization, "epsilon num_groups stash_type=1|10|11|16"},
    {"InstanceNormalization", translate_instance_normalization, "epsilon"},
    {"LayerNormalization", translate_layer_normalization, "axis epsilon stash_type=1|10|11|16", Merged::kRowWise},
    {"LpNormalization", translate_lp_normalization, "axis p=1|2", Merged::kRowWise},
    {"LRN", translate_lrn, "alpha beta bias size"},
    {"MeanVarianceNormalization", translate_mean_variance_normalization, "axes epsilon"},
    {"RMSNormalization", translate_rms_normalization, "axis epsilon stash_type=1|10|11|16", Merged::kRowWise},
});

}  // namespace

std::span<const Operator> normalization_operators() { return kNormalizations; }

Value in_precision(In in, const char* name, const Value& x) {
  constexpr int64_t kDoubleInOnnx = 11;
  return in.integer(name, 0) == kDoubleInOnnx ? cast_to(x, Type::kDouble) : x;
}

}  // namespace lazuli::onnx_import
