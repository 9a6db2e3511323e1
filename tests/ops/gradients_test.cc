#include "lazuli/tests/ops/derivatives.h"

namespace lazuli::testing {
namespace {

TEST_CASE("unary functions") {
  using Function = TensorRef (*)(const Arg&);
  const std::vector<std::pair<std::string, Function>> functions = {
      {"neg", neg},   {"abs", abs},   {"exp", exp},   {"square", square}, {"sigmoid", sigmoid}, {"tanh", tanh},
      {"silu", silu}, {"gelu", gelu}, {"relu", relu}, {"crelu", crelu},   {"screlu", screlu},   {"sqrrelu", sqrrelu}};
  for (const auto& function : functions)
    check_derivatives(function.first, [&](Inputs& in) { return function.second(in({kBatch, 2})); });
  check_derivatives("log", [](Inputs& in) { return log(in({kBatch, 2}, false)); });
  check_derivatives("sqrt", [](Inputs& in) { return sqrt(in({kBatch, 2}, false)); });
  check_derivatives("clamp", [](Inputs& in) { return clamp(in({kBatch, 2}), -0.1, 0.9); });
  for (const double power : {0.5, 1.0, 1.5, 2.0, 2.6}) {
    check_derivatives("abs_pow", [&](Inputs& in) { return abs_pow(in({kBatch, 2}), power); });
  }
}

TEST_CASE("functions of two tensors, with broadcasts") {
  using Function = std::function<TensorRef(const Arg&, const Arg&)>;
  const std::vector<std::pair<std::string, Function>> functions = {
      {"add", add},
      {"sub", sub},
      {"mul", mul},
      {"div", [](const auto& a, const auto& b) { return a / (b + 2); }},
      {"minimum", [](const auto& a, const auto& b) { return minimum(a, b / 8); }},
      {"maximum", [](const auto& a, const auto& b) { return maximum(a / 8, b); }},
      {"abs_power_error", [](const auto& a, const auto& b) { return abs_power_error(a, b / 8, 2.6); }},
      {"cross_entropy", [](const auto& a, const auto& b) { return cross_entropy(a + 1.5, b); }}};
  const std::vector<std::pair<Shape, Shape>> shapes = {
      {{kBatch, 2}, {kBatch, 2}}, {{kBatch, 2}, {2}}, {{1, 1, 2}, {kBatch, 3, 1}}, {{}, {2}}};
  for (const auto& function : functions) {
    for (const auto& pair : shapes) {
      check_derivatives(function.first, [&](Inputs& in) { return function.second(in(pair.first), in(pair.second)); });
    }
  }
}

TEST_CASE("matmuls") {
  const std::vector<std::pair<Shape, Shape>> shapes = {{{kBatch, 3}, {3, 2}},
                                                       {{2, 3}, {3, 1}},
                                                       {{kBatch, 2, 3}, {3, 2}},
                                                       {{2, 3}, {kBatch, 3, 2}},
                                                       {{kBatch, 1, 2}, {kBatch, 2, 2}},
                                                       {{kBatch, 1, 2, 1}, {2, 1, 3}}};
  for (const auto& pair : shapes)
    check_derivatives("matmul", [&](Inputs& in) { return matmul(in(pair.first), in(pair.second)); });
  const auto indices = [](Inputs& in) { return in.indices({kBatch, 2}, {0, 2, -1, 2, 1, 1}); };
  check_derivatives("sparse_matmul", [&](Inputs& in) { return sparse_matmul(indices(in), in({4, 2})); });
  check_derivatives("with values", [&](Inputs& in) { return sparse_matmul(indices(in), in({4, 2}), in({kBatch, 2})); });
  check_derivatives("pairwise_mul", [](Inputs& in) { return pairwise_mul(in({kBatch, 4})); });
  check_derivatives("at an offset",
                    [](Inputs& in) { return concat({in({kBatch, 3}), pairwise_mul(in({kBatch, 4}))}, 1); });
}

TEST_CASE("indexing and rearranging") {
  const auto index = [](Inputs& in) { return in.indices({kBatch}, {1, -1, 1}); };
  check_derivatives("select", [&](Inputs& in) { return select(in({kBatch, 4}), index(in), 2); });
  check_derivatives("unbatched select", [&](Inputs& in) { return select(in({4}), index(in), 2); });
  check_derivatives(
      "take", [](Inputs& in) { return take(in({kBatch, 3}), in.indices({kBatch, 2}, {0, 0, -1, 2, 1, 0}), 0.5); });
  check_derivatives("concat", [](Inputs& in) { return concat({in({kBatch, 1, 2}), in({kBatch, 2, 2})}, -2); });
  check_derivatives("slice", [](Inputs& in) { return slice(in({kBatch, 4, 2}), 1, -3, 3); });
  check_derivatives("repeat", [](Inputs& in) { return repeat(in({kBatch, 2, 2}), 2, 3); });
  check_derivatives("unbatched repeat", [](Inputs& in) { return repeat(in({2, 2}), 0, 2); });
  check_derivatives("reshape", [](Inputs& in) { return reshape(in({kBatch, 6}), {kBatch, 2, 3}); });
  check_derivatives("transpose", [](Inputs& in) { return transpose(in({2, 3, 2}), {1, 2, 0}); });
}

TEST_CASE("reductions and softmaxes, on every axis") {
  for (const std::vector<int64_t>& axes : std::vector<std::vector<int64_t>>{{0}, {1}, {-1}, {0, 2}}) {
    check_derivatives("sum", [&](Inputs& in) { return sum(in({kBatch, 2, 2}), axes) / 2; });
    check_derivatives("mean", [&](Inputs& in) { return mean(in({kBatch, 2, 2}), axes, true); });
    // The ramp keeps the elements apart.
    const Array ramp = floats({kSamples, 2, 2}, {0, 5, 10, 3, 8, 1, 6, 11, 4, 9, 2, 7});
    check_derivatives(
        "max", [&](Inputs& in) { return max(in({kBatch, 2, 2}) / 2 + in.fixed({kBatch, 2, 2}, ramp), axes) / 8; });
    check_derivatives("softmax", [&](Inputs& in) { return softmax(in({kBatch, 2, 3}), axes[0]); });
    check_derivatives("log_softmax", [&](Inputs& in) { return log_softmax(in({kBatch, 2, 3}), axes[0]); });
  }
  check_derivatives(
      "labels", [](Inputs& in) { return softmax_cross_entropy(in({kBatch, 3}), in.indices({kBatch}, {2, -1, 0})); });
  check_derivatives("weights",
                    [](Inputs& in) { return softmax_cross_entropy(in({kBatch, 1, 3}), in({kBatch, 1, 3})) / 2; });
}

TEST_CASE("stop_gradient passes none, and fake_quantize all") {
  Graph graph;
  const TensorRef x = graph.parameter("x", floats({2}, {0.3, -1.7}));
  graph.set_loss(3 * fake_quantize(x, 2) + square(stop_gradient(x)));
  for_each_setup([&](const Setup& setup) { check_values(must(setup.evaluate(graph)).at("x.grad"), {3, 3}); });
}

}  // namespace
}  // namespace lazuli::testing
