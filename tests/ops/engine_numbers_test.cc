// The operations that follow a chess engine's numbers.
#include <cmath>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("flooring leaves every multiple as it is, although the scale is no power of two") {
  std::vector<float> multiples;
  for (int k = -2000; k <= 2000; ++k) multiples.push_back(static_cast<float>(k) / 127);
  Graph graph;
  graph.add_output("y", fake_quantize(fake_quantize(graph.input("x", {kBatch}), 127), 127, Rounding::kFloor));
  const Array x = floats({std::ssize(multiples)}, multiples);
  for_each_setup(
      [&](const Setup& setup) { check_values(must(setup.evaluate(graph, {{"x", x}})).at("y"), values_of(x)); });
}

double points(double score, double offset, double scale) {
  return (1 + 1 / (1 + std::exp((offset - score) / scale)) - 1 / (1 + std::exp((offset + score) / scale))) / 2;
}

TEST_CASE("win_rate_loss is the loss of Stockfish's trainer") {
  Graph graph;
  const TensorRef prediction = graph.parameter("prediction", floats({4}, {100, 900, -50, 0}));
  const TensorRef score = graph.input("score", {4});
  const TensorRef result = graph.input("result", {4});
  graph.add_output("usual", win_rate_loss(prediction, score, result, 0.25));
  graph.set_loss(graph.name("late", win_rate_loss(prediction, score, result, 0, {300, 300, 300, 350, 2.435, 0.23})));
  graph.add_output("late", graph.find("late"));

  const std::vector<double> tamed = {300, 20, -4000 * (1 + 0.85 * 0.85), 0};
  const auto late = [&](int i, double x) {
    const double difference = points(x, 300, 300) - points(tamed[i], 300, 350);
    return std::pow(std::abs(difference), 2.435) * (difference > 0 ? 1.23 : 1);
  };
  for_each_setup([&](const Setup& setup) {
    const Arrays found = must(
        setup.evaluate(graph, {{"score", floats({4}, {300, 20, -31998, 0})}, {"result", floats({4}, {1, 0, 0, 0.5})}}));
    CHECK(found.at("usual").at(0) == doctest::Approx(0.0154664).epsilon(1e-5).scale(0));  // From nnue-pytorch.
    check_values(found.at("late"), {late(0, 100), late(1, 900), late(2, -50), 0});
    const auto slope = [&](int i, double x) { return (late(i, x + 1e-3) - late(i, x - 1e-3)) / 2e-3; };
    check_values(found.at("prediction.grad"), {slope(0, 100), slope(1, 900), slope(2, -50), 0}, 1e-8);
  });

  Graph wrong;
  win_rate_loss(wrong.input("x", {kBatch, 1}), wrong.input("score", {kBatch}), 0, 0);
  check_error(wrong.status(), {"score must be f32[batch, 1]"});
}

}  // namespace
}  // namespace lazuli::testing
