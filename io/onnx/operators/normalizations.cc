#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

double epsilon_of(In in) { return in.number("epsilon", 1e-5); }

/// x with the axes from `first` on as one.
TensorRef as_rows(const Value& x, int first) {
  Sizes sizes(x.shape().sizes().begin(), x.shape().sizes().begin() + first);
  sizes.push_back(joint_size(x.shape(), first, x.rank()));
  return reshaped(x, Shape(sizes)).tensor();
}

/// Written as the compiler recognises it.
struct Standardized {
  Standardized(const TensorRef& x, const std::vector<int64_t>& axes, double epsilon)
      : center(mean(x, axes, /*keepdims=*/true)),
        centered(x - center),
        variance(mean(square(centered), axes, /*keepdims=*/true)),
        deviation(sqrt(variance + epsilon)),
        result(centered / deviation) {}

  TensorRef center;
  TensorRef centered;
  TensorRef variance;
  TensorRef deviation;
  TensorRef result;
};

/// By inputs 1 and 2, which have a number for each place along axis 1.
Value scaled_and_shifted(In in, const Value& x) {
  const int axis = x.axis(1);
  return x.tensor() * along(in[1], axis, x.rank()).tensor() + along(in[2], axis, x.rank()).tensor();
}

Outputs batch_normalization(In in) {
  const bool trains = in.opset < 7 ? !in.flag("is_test") : in.flag("training_mode");
  if (!trains) {
    return batch_norm(in.tensor(0), in.tensor(1), in.tensor(2), in.tensor(3), in.tensor(4),
                      {.epsilon = epsilon_of(in), .frozen_statistics = true});
  }
  std::vector<int64_t> axes = {0};
  for (int axis = 2; axis < in[0].rank(); ++axis) axes.push_back(axis);
  const Standardized x(in.tensor(0), axes, epsilon_of(in));
  const double momentum = in.number("momentum", 0.9);
  const auto moved = [&](size_t running, const TensorRef& towards) {
    return Value(in.tensor(running) * momentum + reshape(towards, in[running].shape()) * (1 - momentum));
  };
  return std::vector{scaled_and_shifted(in, x.result), moved(3, x.center), moved(4, x.variance)};
}

Value standardized_groups(In in, int64_t groups) {
  const Value& x = in[0];
  if (groups < 1 || x.size(1) % groups != 0) refuse("%d groups do not divide %d channels", groups, x.size(1));
  const Value rows = reshaped(x, {x.size(0), groups, joint_size(x.shape(), 1, x.rank()) / groups});
  return Standardized(rows.tensor(), {-1}, epsilon_of(in)).result;
}

Outputs group_normalization(In in) {
  const Value groups = standardized_groups(in, in.integer("num_groups"));
  // Before opset 21, the scale and the bias are for each group.
  if (in.opset < 21 && in[1].size(0) == groups.size(1)) return reshaped(scaled_and_shifted(in, groups), in[0].shape());
  return scaled_and_shifted(in, reshaped(groups, in[0].shape()));
}

Outputs layer_normalization(In in) {
  const Value& x = in[0];
  const int first = in.axis(-1);
  const auto is_row = [&](size_t input) { return in.has(input) && in[input].shape() == Shape{x.size(first)}; };
  if (first == x.rank() - 1 && is_row(1) && is_row(2) && !in.wants(1) && !in.wants(2))
    return layer_norm(x.tensor(), in.tensor(1), in.tensor(2), epsilon_of(in));
  const Standardized rows(as_rows(x, first), {-1}, epsilon_of(in));
  const TensorRef scaled = reshaped(rows.result, x.shape()).tensor() * in.tensor(1);
  Shape each = x.shape();
  for (int axis = first; axis < x.rank(); ++axis) each = with_size(each, axis, 1);
  return std::vector<Value>{in.has(2) ? scaled + in.tensor(2) : scaled, reshaped(rows.center, each),
                            reshaped(1 / rows.deviation, each)};
}

Outputs rms_normalization(In in) {
  const TensorRef rows = as_rows(in[0], in.axis(-1));
  const TensorRef size = sqrt(mean(square(rows), {-1}, /*keepdims=*/true) + epsilon_of(in));
  return reshaped(rows / size, in[0].shape()).tensor() * in.tensor(1);
}

Outputs mean_variance_normalization(In in) {
  auto axes = in.get<Sizes>("axes", Sizes{0, 2, 3});
  if (axes.empty()) axes = integers_of(counting(in.graph, in[0].rank()));
  const Standardized x(in.tensor(0), {axes.begin(), axes.end()}, 0);
  return x.centered / (x.deviation + in.number("epsilon", 1e-9));
}

Outputs lp_normalization(In in) {
  const TensorRef x = in.tensor(0);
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
  const Value squares = bordered(square(x.tensor()), before, after, in.scalar(0));
  TensorRef total = sliced(squares, 1, 0, x.size(1)).tensor();
  for (int64_t start = 1; start < size; ++start) total = total + sliced(squares, 1, start, x.size(1)).tensor();
  const double scale = in.number("alpha", 1e-4) / static_cast<double>(size);
  return x.tensor() / pow(in.number("bias", 1) + scale * total, in.number("beta", 0.75));
}

constexpr auto kNormalizations = std::to_array<Operator>({
    {"BatchNormalization", batch_normalization, "epsilon is_test momentum spatial=1 training_mode"},
    {"GroupNormalization", group_normalization, "epsilon num_groups stash_type=1"},
    {"InstanceNormalization",
     [](In in) -> Outputs {
       return scaled_and_shifted(in, reshaped(standardized_groups(in, in[0].size(1)), in[0].shape()));
     },
     "epsilon"},
    {"LayerNormalization", layer_normalization, "axis epsilon stash_type=1", Merged::kKeeps},
    {"LpNormalization", lp_normalization, "axis p=1|2", Merged::kKeeps},
    {"LRN", local_response_normalization, "alpha beta bias size"},
    {"MeanVarianceNormalization", mean_variance_normalization, "axes epsilon"},
    {"RMSNormalization", rms_normalization, "axis epsilon stash_type=1", Merged::kKeeps},
});

}  // namespace

std::span<const Operator> normalization_operators() { return kNormalizations; }

}  // namespace lazuli::onnx_import
