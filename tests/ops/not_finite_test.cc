// An infinity or a NaN in a layer reaches the results that its definition says, as what the definition says, and no
// others.
#include <cmath>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

/// A convolution of square images and filters.
struct SquareConvolution {
  int64_t samples, channels, side, filters, kernel, stride, padding, groups = 1;

  int64_t output_side() const { return (side + 2 * padding - kernel) / stride + 1; }
  Shape image_shape() const { return {samples, channels, side, side}; }
  Shape filters_shape() const { return {filters, channels / groups, kernel, kernel}; }
  Shape features_shape() const { return {samples, filters, output_side(), output_side()}; }

  /// Calls `visit` with the positions in the image, the filters and the features of each term. In the padding, the
  /// first is -1.
  void for_each_term(const std::function<void(int64_t, int64_t, int64_t)>& visit) const {
    const int64_t per_filter = channels / groups * kernel * kernel;
    for (int64_t feature = 0; feature < features_shape().elements(); ++feature) {
      const int64_t position = feature % (output_side() * output_side());
      const int64_t filter = feature / (output_side() * output_side()) % filters;
      const int64_t sample = feature / (output_side() * output_side() * filters);
      for (int64_t weight = 0; weight < per_filter; ++weight) {
        const int64_t channel = filter / (filters / groups) * (channels / groups) + weight / (kernel * kernel);
        const int64_t row = position / output_side() * stride + weight / kernel % kernel - padding;
        const int64_t column = position % output_side() * stride + weight % kernel - padding;
        const bool is_inside = row >= 0 && row < side && column >= 0 && column < side;
        visit(is_inside ? ((sample * channels + channel) * side + row) * side + column : -1,
              filter * per_filter + weight, feature);
      }
    }
  }
};

/// Values to put at some positions of a tensor.
using Spoils = std::vector<std::pair<int64_t, double>>;

Array spoilt(const Shape& shape, uint64_t seed, const Spoils& spoils, double scale = 1) {
  Array values = random_floats(shape, seed, -scale, scale);
  for (const auto& [position, value] : spoils) values.set(position, value);
  return values;
}

/// Checks the convolution, and both its gradients for the upstream gradient `features`.
void check_by_terms(const SquareConvolution& layer, const Array& image, const Array& filters, const Array& features) {
  std::vector<double> of_image(image.shape().elements());
  std::vector<double> of_filters(filters.shape().elements());
  std::vector<double> of_features(features.shape().elements());
  const std::array values = {values_of(image), values_of(filters), values_of(features)};
  layer.for_each_term([&](int64_t pixel, int64_t weight, int64_t feature) {
    const double padded = pixel < 0 ? 0 : values[0][pixel];
    of_features[feature] += padded * values[1][weight];
    of_filters[weight] += padded * values[2][feature];
    if (pixel >= 0) of_image[pixel] += values[1][weight] * values[2][feature];
  });

  Graph graph;
  const auto batched_input = [&](const char* name, const Shape& shape) {
    return graph.input(name, {kBatch, shape[1], shape[2], shape[3]});
  };
  const TensorRef x = batched_input("x", image.shape());
  const TensorRef w = graph.parameter("w", filters);
  graph.add_output("y", conv2d(x, w, {.stride = layer.stride, .padding = layer.padding, .groups = layer.groups}));
  const TensorRef weighted = graph.find("y") * batched_input("upstream", features.shape());
  graph.add_output("of_image", gradient(weighted, x));
  graph.add_output("of_filters", gradient(weighted, w));
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(graph, {{"x", image}, {"upstream", features}}));
    check_values(results.at("y"), of_features, 1e-4);
    check_values(results.at("of_image"), of_image, 1e-4);
    check_values(results.at("of_filters"), of_filters, 1e-4);
  });
}

TEST_CASE("a convolution that is wide enough for Winograd's method keeps infinities, and does not overflow") {
  const SquareConvolution layer = {
      .samples = 2, .channels = 32, .side = 5, .filters = 80, .kernel = 3, .stride = 1, .padding = 1};
  const auto check = [&](const Spoils& in_image, const Spoils& in_filters, const Spoils& in_features,
                         double scale = 1) {
    check_by_terms(layer, spoilt(layer.image_shape(), 1, in_image), spoilt(layer.filters_shape(), 2, in_filters, scale),
                   spoilt(layer.features_shape(), 3, in_features, scale));
  };
  check({{6, kInf}, {824, kNan}}, {}, {{1812, -kInf}});
  check({}, {}, {{12, kInf}});  // It spoils the gradient of the first filter alone.
  check({}, {{0, kInf}, {20000, kNan}}, {});
  // The sum of these neighbours overflows, but their products with the small filters do not.
  check({{6, 3e38}, {7, 3e38}}, {}, {}, /*scale=*/1e-3);
}

TEST_CASE("a transposed convolution does not multiply a filter by what lies beyond its input") {
  for (const SquareConvolution& layer :
       {SquareConvolution{2, 2, 4, 3, 3, 1, 1}, SquareConvolution{1, 4, 7, 6, 3, 2, 0, 2},
        SquareConvolution{3, 16, 4, 16, 3, 1, 1, 16}}) {
    check_by_terms(layer, random_floats(layer.image_shape(), 1),
                   spoilt(layer.filters_shape(), 2, {{0, kInf}, {17, kNan}}), random_floats(layer.features_shape(), 3));
  }
}

TEST_CASE("in causal attention, a value reaches only the queries that see it") {
  // With scores of 0, a query gets the mean of the values up to its own. The longer attention goes in tiles on the
  // CPU.
  for (const int64_t queries : {5, 130}) {
    const int64_t keys = queries + 1;
    const Array values = filled({1, keys, 4}, 2);
    const auto spoil = [&](int64_t key, int64_t column, double value) { values.set(key * 4 + column, value); };
    spoil(queries - 2, 0, kNan);
    spoil(2, 1, kInf);
    spoil(1, 2, -kInf);
    spoil(3, 2, kInf);
    spoil(queries, 3, kNan);
    std::vector<double> expected;
    for (int64_t query = 0; query < queries; ++query) {
      const double two_infinities = query < 3 ? -kInf : kNan;
      expected.insert(expected.end(),
                      {query < queries - 2 ? 2 : kNan, query < 2 ? 2 : kInf, query < 1 ? 2 : two_infinities, 2});
    }

    Graph graph;
    graph.add_output("y", attention(graph.parameter("q", {queries, 3}), graph.parameter("k", {keys, 3}),
                                    graph.input("v", {kBatch, keys, 4}), {.causal = true}));
    for_each_setup([&](const Setup& setup) {
      check_values(must(setup.evaluate(graph, {{"v", values}})).at("y"), expected, 1e-5);
    });
  }
}

TEST_CASE("a value reaches only the queries that a mask lets see it") {
  // Two documents of two tokens each, which do not see each other.
  const Array mask = floats({4, 4}, {0, 0, -kInf, -kInf, 0, 0, -kInf, -kInf, -kInf, -kInf, 0, 0, -kInf, -kInf, 0, 0});
  const Array values = floats({2, 4, 2}, {1, 2, 3, 4, kNan, 6, 7, 8, 1, 2, 3, -kInf, 5, 6, 7, 8});
  Graph graph;
  const TensorRef zeros = graph.parameter("zeros", {4, 3});
  const TensorRef v = graph.input("v", {kBatch, 4, 2});
  const TensorRef hiding = graph.input("mask", {4, 4});
  graph.add_output("both_ways", attention(zeros, zeros, v, hiding));
  graph.add_output("causal", attention(zeros, zeros, v, hiding, {.causal = true}));
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(graph, {{"v", values}, {"mask", mask}}));
    check_values(results.at("both_ways"), {2, 3, 2, 3, kNan, 7, kNan, 7, 2, -kInf, 2, -kInf, 6, 7, 6, 7});
    check_values(results.at("causal"), {1, 2, 2, 3, kNan, 6, kNan, 7, 1, 2, 2, -kInf, 5, 6, 6, 7});
  });
}

TEST_CASE("a key that causality and a mask together hide from every query adds nothing to a gradient") {
  // The mask hides key 1 from query 1, the only one that could see it. Key 2 is behind the last query.
  Graph graph;
  const TensorRef q = graph.parameter("q", floats({2, 1}, {1, 2}));
  const TensorRef k = graph.parameter("k", floats({3, 1}, {1, kNan, kNan}));
  const TensorRef v = graph.parameter("v", floats({3, 1}, {5, kNan, kInf}));
  graph.add_output("y", attention(q, k, v, graph.input("mask", {2, 3}), {.causal = true}));
  graph.set_loss(graph.find("y"));
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(graph, {{"mask", floats({2, 3}, {0, 0, 0, 0, -kInf, 0})}}));
    check_values(results.at("y"), {5, 5});
    check_values(results.at("q.grad"), {0, 0});
    check_values(results.at("k.grad"), {0, 0, 0});
    check_values(results.at("v.grad"), {2, 0, 0});
  });
}

}  // namespace
}  // namespace lazuli::testing
