// Normalisations of values with a large offset, or whose squares overflow, against their definitions in long double.
#include <cmath>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

constexpr int64_t kGroupSize = 147;
constexpr double kNormEpsilon = 1e-5;

/// Each group is offset + spread · u, for u in [-1, 1).
struct ValueRange {
  double offset;
  double spread;
};

struct NormalizedGroup {
  std::vector<double> values;
  /// Of the sum of the values times their weights, times the deviation, which makes it of the weights' size.
  std::vector<double> gradient;
  double deviation;
};

NormalizedGroup by_definition(const std::vector<double>& x, const std::vector<double>& weights, bool centers) {
  const auto mean_of = [&](const auto& term) {
    long double sum = 0;
    for (size_t i = 0; i < x.size(); ++i) sum += term(i);
    return sum / kGroupSize;
  };
  const long double center =
      centers ? x[0] + mean_of([&](size_t i) { return x[i] - static_cast<long double>(x[0]); }) : 0;
  const long double variance = mean_of([&](size_t i) { return (x[i] - center) * (x[i] - center); });
  NormalizedGroup group = {.deviation = static_cast<double>(std::sqrt(variance + kNormEpsilon))};
  for (const double value : x) group.values.push_back(static_cast<double>((value - center) / group.deviation));

  const long double mean_weight = centers ? mean_of([&](size_t i) { return weights[i]; }) : 0;
  const long double slope = mean_of([&](size_t i) { return weights[i] * group.values[i]; });
  for (size_t i = 0; i < x.size(); ++i) {
    group.gradient.push_back(static_cast<double>(weights[i] - mean_weight - group.values[i] * slope));
  }
  return group;
}

/// `normalize` takes a matrix with a group in each row.
void check_normalization(TensorRef (*normalize)(const TensorRef& x), bool centers, DType dtype,
                         const std::vector<ValueRange>& ranges) {
  const Shape shape = {std::ssize(ranges), kGroupSize};
  const Array x = converted(random_floats(shape, 1), dtype);
  for (int64_t i = 0; i < shape.elements(); ++i) {
    x.set(i, ranges[i / kGroupSize].offset + ranges[i / kGroupSize].spread * x.at(i));
  }
  const Array weights = converted(random_floats({kGroupSize}, 2), dtype);
  Graph graph;
  graph.add_output("y", normalize(graph.parameter("x", x)));
  graph.set_loss(graph.find("y") * graph.input("weights", {kGroupSize}, dtype));

  for_each_setup([&](const Setup& setup) {
    const absl::StatusOr<Arrays> evaluated = setup.evaluate(graph, {{"weights", weights}});
    if (dtype == DType::kF64 && absl::IsUnimplemented(evaluated.status())) return;  // A device may lack f64.
    const Arrays results = must(evaluated);
    for (int64_t row = 0; row < shape[0]; ++row) {
      INFO("offset ", ranges[row].offset, ", spread ", ranges[row].spread);
      const auto row_of = [&](const Array& array) { return must(array.rows(row, row + 1)); };
      const NormalizedGroup expected = by_definition(values_of(row_of(x)), values_of(weights), centers);
      const Array gradient = converted(row_of(results.at("x.grad")), DType::kF64);
      for (double& slope : gradient.values<double>()) slope *= expected.deviation;
      const double tolerance = dtype == DType::kF64 ? 1e-9 : 1e-5;
      check_values(row_of(results.at("y")), expected.values, tolerance);
      check_values(gradient, expected.gradient, tolerance);
    }
  });
}

TensorRef constants_for(const TensorRef& x, int axis, const char* name, double value) {
  TensorRef values = x.graph().parameter(name, {x.shape()[axis]}, Init::constant(value), x.dtype());
  x.graph().freeze(values);
  return values;
}

TensorRef by_layer_norm(const TensorRef& x) {
  return layer_norm(x, constants_for(x, 1, "scale", 1), constants_for(x, 1, "bias", 0), kNormEpsilon);
}

TensorRef by_rms_norm(const TensorRef& x) { return rms_norm(x, constants_for(x, 1, "scale", 1), kNormEpsilon); }

TensorRef by_batch_norm(const TensorRef& x) { return transpose(batch_norm("norm", transpose(x, {1, 0})), {1, 0}); }

TensorRef written_out_along(const TensorRef& x, const std::vector<int64_t>& axes, bool keepdims) {
  const TensorRef centered = x - mean(x, axes, keepdims);
  return centered / sqrt(mean(square(centered), axes, keepdims) + kNormEpsilon);
}

std::vector<ValueRange> large_offsets() { return {{12345.678, 0}, {12345.678, 0.01}, {-1e7, 3}, {0, 1}, {0, 1e-30}}; }
std::vector<ValueRange> large_squares() { return {{0, 1e20}, {1e25, 0}, {-1e30, 1e25}, {0, 1e30}, {1e20, 1e19}}; }

TEST_CASE("a normalisation loses nothing to a large offset") {
  check_normalization(by_layer_norm, true, DType::kF32, large_offsets());
  check_normalization(by_batch_norm, true, DType::kF32, large_offsets());
  check_normalization([](const TensorRef& x) { return written_out_along(x, {-1}, true); }, true, DType::kF32,
                      large_offsets());
  check_normalization(by_layer_norm, true, DType::kF64, {{1e15 / 3, 0}, {1e8 / 3, 0.01}});
}

TEST_CASE("nor does one that is written out over other axes than the last") {
  const auto by_instance = [](const TensorRef& x) {
    return reshape(written_out_along(reshape(x, {x.shape()[0], 21, 7}), {1, 2}, true), x.shape());
  };
  const auto by_column = [](const TensorRef& x) {
    return transpose(written_out_along(transpose(x, {1, 0}), {0}, false), {1, 0});
  };
  check_normalization(by_instance, true, DType::kF32, large_offsets());
  check_normalization(by_column, true, DType::kF32, large_offsets());
}

TEST_CASE("a normalisation is right where squares overflow") {
  check_normalization(by_layer_norm, true, DType::kF32, large_squares());
  check_normalization(by_rms_norm, false, DType::kF32, large_squares());
  check_normalization(by_batch_norm, true, DType::kF32, large_squares());
  check_normalization([](const TensorRef& x) { return written_out_along(x, {-1}, true); }, true, DType::kF32,
                      large_squares());
  check_normalization(by_layer_norm, true, DType::kF64, {{0, 1e200}, {1e308, 0}});
}

TEST_CASE("a row is normalised even if its sum overflows, or its squares vanish and there is no epsilon") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 4});
  const TensorRef ones = constants_for(x, 1, "ones", 1);
  graph.add_output("layer", layer_norm(x, ones, 0 * ones, /*epsilon=*/0));
  graph.add_output("rms", rms_norm(x, ones, /*epsilon=*/0));
  const Arrays data = {{"x", floats({2, 4}, {3e38, 3e38, -3e38, -3e38, 1e-25, -1e-25, 1e-25, -1e-25})}};
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(graph, data));
    for (const char* name : {"layer", "rms"}) check_values(results.at(name), {1, 1, -1, -1, 1, -1, 1, -1});
  });
}

TEST_CASE("subtracting a mean keeps an infinity, and is corrected only where the mean is the element's own") {
  Graph graph;
  const TensorRef x = graph.input("x", {2, 2});
  graph.add_output("own", x - mean(x, {1}, /*keepdims=*/true));
  const TensorRef y = graph.input("y", {2, 2});
  graph.add_output("crossed", y - mean(y, {1}));
  for_each_setup([&](const Setup& setup) {
    const Arrays results =
        must(setup.evaluate(graph, {{"x", floats({2, 2}, {kInf, 1, 1, 2})}, {"y", floats({2, 2}, {1, 3, 10, 30})}}));
    check_values(results.at("own"), {kNan, -kInf, -0.5, 0.5});
    check_values(results.at("crossed"), {-1, -17, 8, 10});
  });
}

TEST_CASE("in inference, batch normalisation of a layer that gives the running mean is 0") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 2, 1, 1});
  const auto normalized = [&](const TensorRef& layer) {
    const auto of = [&](float value) {
      return graph.parameter(std::to_string(graph.parameters().size()), filled({1}, value));
    };
    return batch_norm(layer, of(1), of(0), of(12345.678), of(0), {.frozen_statistics = true});
  };
  // 3 · 4096 + 57.678 is 12345.678, and exactly so in f32.
  const Array inputs = floats({1, 2, 1, 1}, {4096, 12345.678F - 3 * 4096});
  graph.add_output("conv", normalized(conv2d(x, graph.parameter("filters", floats({1, 2, 1, 1}, {3, 1})))));
  graph.add_output("affine", normalized(matmul(reshape(x, {kBatch, 2}), graph.parameter("w", floats({2, 1}, {3, 1})))));
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(graph, {{"x", inputs}}));
    for (const char* name : {"conv", "affine"}) check_values(results.at(name), {0});
  });
}

}  // namespace
}  // namespace lazuli::testing
