#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

double epsilon_of(In in) { return in.number("epsilon", 1e-5); }

/// x with the axes from `first` on as one.
TensorRef as_rows(const Value& x, int first) {
  Sizes sizes(x.shape().sizes().begin(), x.shape().sizes().begin() + first);
  sizes.push_back(flattened_size(x.shape(), first, x.rank()));
  return reshaped(x, Shape(sizes)).tensor();
}

/// One element of each group along `axes`, with no gradient.
TensorRef member_of_groups(const TensorRef& x, const std::vector<int64_t>& axes) {
  const bool is_row = axes == std::vector<int64_t>{-1} && Value(x).size(-1) != kBatch;
  return stop_gradient(is_row ? slice(x, -1, 0, 1) : max(x, axes, /*keepdims=*/true));
}

/// A mean is rounded in proportion to its size, and that error would remain in the differences from it. So a member of
/// each group is subtracted first. The rest is written as the compiler recognises it.
struct Standardized {
  Standardized(const TensorRef& x, const std::vector<int64_t>& axes, double epsilon) {
    const TensorRef shift = member_of_groups(x, axes);
    const TensorRef shifted = x - shift;
    const TensorRef offset = mean(shifted, axes, /*keepdims=*/true);
    center = shift + offset;
    centered = shifted - offset;
    variance = mean(square(centered), axes, /*keepdims=*/true);
    deviation = sqrt(variance + epsilon);
    result = centered / deviation;
  }

  TensorRef center;
  TensorRef centered;
  TensorRef variance;
  TensorRef deviation;
  TensorRef result;
};

/// The first input, in the type that its statistics are computed in.
Value stashed(In in) { return in_precision(in, "stash_type", in[0]); }

/// An input in the type of the first. Newer opsets allow them to differ.
Value like_first(In in, size_t input) { return cast_to(in[input], in[0].type()); }

/// By inputs 1 and 2, which have a number for each place along axis 1.
Value scaled_and_shifted(In in, const Value& x) {
  const int axis = x.axis(1);
  return x.tensor() * along_axis(like_first(in, 1), axis, x.rank()).tensor() +
         along_axis(like_first(in, 2), axis, x.rank()).tensor();
}

Outputs batch_normalization(In in) {
  const bool trains = in.opset < 7 ? !in.flag("is_test") : in.flag("training_mode");
  // For a matrix, and with the lists that exporters write beside it, "spatial" makes no difference.
  if (!in.flag("spatial", true) && (in[1].rank() > 1 || (trains && in[0].rank() > 2)))
    refuse("spatial=0 is not supported with statistics for each place");
  if (!trains) {
    const auto list = [&](size_t input) { return like_first(in, input).tensor(); };
    return batch_norm(in.tensor(0), list(1), list(2), list(3), list(4),
                      {.epsilon = epsilon_of(in), .frozen_statistics = true});
  }
  std::vector<int64_t> axes = {0};
  for (int axis = 2; axis < in[0].rank(); ++axis) axes.push_back(axis);
  const Standardized x(in.tensor(0), axes, epsilon_of(in));
  const double momentum = in.number("momentum", 0.9);
  const auto moved = [&](size_t running, const TensorRef& towards) {
    return Value(in.tensor(running) * momentum +
                 cast_to(reshape(towards, in[running].shape()), in[running].type()).tensor() * (1 - momentum));
  };
  return std::vector{scaled_and_shifted(in, x.result), moved(3, x.center), moved(4, x.variance)};
}

Value standardized_groups(In in, int64_t groups) {
  const Value x = stashed(in);
  if (groups < 1 || x.size(1) % groups != 0) refuse("%d groups do not divide %d channels", groups, x.size(1));
  const Value rows = reshaped(x, {x.size(0), groups, flattened_size(x.shape(), 1, x.rank()) / groups});
  return cast_to(Standardized(rows.tensor(), {-1}, epsilon_of(in)).result, in[0].type());
}

Outputs group_normalization(In in) {
  const Value groups = standardized_groups(in, in.integer("num_groups"));
  // Before opset 21, the scale and the bias are for each group.
  if (in.opset < 21 && in[1].size(0) == groups.size(1)) return reshaped(scaled_and_shifted(in, groups), in[0].shape());
  return scaled_and_shifted(in, reshaped(groups, in[0].shape()));
}

Outputs layer_normalization(In in) {
  const Value x = stashed(in);
  const int first = in.axis(-1);
  const auto is_row = [&](size_t input) { return in.has(input) && in[input].shape() == Shape{x.size(first)}; };
  if (first == x.rank() - 1 && is_row(1) && is_row(2) && !in.wants(1) && !in.wants(2) && x.type() == in[0].type())
    return layer_norm(x.tensor(), in.tensor(1), in.tensor(2), epsilon_of(in));
  const Standardized rows(as_rows(x, first), {-1}, epsilon_of(in));
  const TensorRef scaled = reshaped(cast_to(rows.result, in[0].type()), x.shape()).tensor() * in.tensor(1);
  Shape each = x.shape();
  for (int axis = first; axis < x.rank(); ++axis) each = with_size(each, axis, 1);
  return std::vector<Value>{in.has(2) ? scaled + in.tensor(2) : scaled, reshaped(rows.center, each),
                            reshaped(1 / rows.deviation, each)};
}

Outputs rms_normalization(In in) {
  const TensorRef rows = as_rows(stashed(in), in.axis(-1));
  const TensorRef size = sqrt(mean(square(rows), {-1}, /*keepdims=*/true) + epsilon_of(in));
  return reshaped(cast_to(rows / size, in[1].type()), in[0].shape()).tensor() * in.tensor(1);
}

Outputs mean_variance_normalization(In in) {
  auto axes = in.get<Sizes>("axes", Sizes{0, 2, 3});
  if (axes.empty()) axes = integers_of(arange(in.graph, in[0].rank()));
  const Standardized x(in.tensor(0), {axes.begin(), axes.end()}, 0);
  return x.centered / (norm_from_squares(x.variance) + in.number("epsilon", 1e-9));
}

Outputs lp_normalization(In in) {
  const TensorRef x = in.tensor(0) / rescaling_factor(in.tensor(0), {in.axis(-1)});
  const bool is_euclidean = in.integer("p", 2) == 2;
  const TensorRef total = sum(is_euclidean ? square(x) : abs(x), {in.axis(-1)}, /*keepdims=*/true);
  const TensorRef safe = where(equal(total, 0), 1, total);
  return x / (is_euclidean ? sqrt(safe) : safe);
}

Outputs local_response_normalization(In in) {
  const Value& x = in[0];
  const int64_t size = in.integer("size");
  if (size < 1 || size > 1024) refuse("size must be 1 to 1024, not %d", size);
  Sizes before(x.rank(), 0);
  Sizes after = before;
  before[x.axis(1)] = (size - 1) / 2;
  after[1] = size / 2;
  const Value squares = padded(square(x.tensor()), before, after, in.scalar(0));
  TensorRef total = sliced(squares, 1, 0, x.size(1)).tensor();
  for (int64_t start = 1; start < size; ++start) total = total + sliced(squares, 1, start, x.size(1)).tensor();
  const double scale = in.number("alpha", 1e-4) / static_cast<double>(size);
  return x.tensor() / pow(in.number("bias", 1) + scale * total, in.number("beta", 0.75));
}

constexpr auto kNormalizations = std::to_array<Operator>({
    {"BatchNormalization", batch_normalization, "epsilon is_test momentum spatial training_mode"},
    {"GroupNormalization", group_normalization, "epsilon num_groups stash_type=1|10|11|16"},
    {"InstanceNormalization",
     [](In in) -> Outputs {
       return scaled_and_shifted(in, reshaped(standardized_groups(in, in[0].size(1)), in[0].shape()));
     },
     "epsilon"},
    {"LayerNormalization", layer_normalization, "axis epsilon stash_type=1|10|11|16", Merged::kRowWise},
    {"LpNormalization", lp_normalization, "axis p=1|2", Merged::kRowWise},
    {"LRN", local_response_normalization, "alpha beta bias size"},
    {"MeanVarianceNormalization", mean_variance_normalization, "axes epsilon"},
    {"RMSNormalization", rms_normalization, "axis epsilon stash_type=1|10|11|16", Merged::kRowWise},
});

}  // namespace

std::span<const Operator> normalization_operators() { return kNormalizations; }

Value in_precision(In in, const char* name, const Value& x) {
  constexpr int64_t kDoubleInOnnx = 11;
  return in.integer(name, 0) == kDoubleInOnnx ? cast_to(x, Type::kDouble) : x;
}

}  // namespace lazuli::onnx_import
