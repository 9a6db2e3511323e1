// First and second derivatives against central differences, at points that are away from kinks.
#include <cmath>
#include <map>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

constexpr int64_t kSamples = 3;

/// Makes the inputs of a function. Its f32 inputs are the ones that are differentiated.
class Inputs {
 public:
  /// Values in [0.2, 0.8) or, if `signed_values`, of either sign: never near 0 or 1.
  TensorRef operator()(const Shape& shape, bool signed_values = true) {
    const Array values = random_floats(shape.at_batch(kSamples), data.size(), 0.2, 0.8);
    for (size_t i = 0; signed_values && i < values.values().size(); i += 3) values.values()[i] *= -1;
    return varied.emplace_back(fixed(shape, values));
  }

  TensorRef indices(const Shape& shape, const std::vector<int32_t>& values) {
    return fixed(shape, ints(shape.at_batch(kSamples), values));
  }

  TensorRef fixed(const Shape& shape, const Array& values) {
    const std::string name = "input" + std::to_string(data.size());
    data[name] = values;
    return graph.input(name, shape, values.dtype());
  }

  /// `y` times random weights, so that each of its elements counts differently.
  TensorRef weighted(const TensorRef& y) {
    return y * fixed(y.shape(), random_floats(y.shape().at_batch(kSamples), 100 + data.size()));
  }

  Graph graph;
  Arrays data;
  std::vector<TensorRef> varied;
};

double total_of(Program& program) {
  must(program.run());
  double total = 0;
  for (const double value : values_of(must(program.read(program.outputs()[0].name)))) total += value;
  return total;
}

/// By the name of the tensor that computes them.
using Slopes = std::map<std::string, std::vector<double>>;

/// Names the gradient of the sum of `y` with respect to each varied input, and measures it.
void add_slopes(Inputs& in, const TensorRef& y, Slopes& all) {
  const std::string name = "y" + std::to_string(in.graph.outputs().size());
  in.graph.add_output(name, y);
  Program forward = must(Program::compile(in.graph, on_reference().device, {std::vector{name}, false}));
  must(forward.bind(in.data));
  for (const TensorRef& x : in.varied) {
    const std::string slope = name + " by " + x.name();
    in.graph.name(slope, gradient(y, x));
    for (float& value : in.data[x.name()].values()) {
      constexpr float kStep = 1.F / 512;
      const float original = std::exchange(value, value + kStep);
      const double above = total_of(forward);
      value = original - kStep;
      all[slope].push_back((above - total_of(forward)) / (2 * kStep));
      value = original;
    }
  }
}

void check_slopes(const Inputs& in, const Slopes& slopes) {
  std::vector<std::string> names;
  for (const auto& [name, values] : slopes) names.push_back(name);
  for_each_setup([&](const Setup& setup) {
    Program program = must(Program::compile(in.graph, setup.device, {names, setup.optimize}));
    must(program.bind(in.data));
    must(program.run());
    for (const std::string& name : names) {
      CAPTURE(name);
      check_values(must(program.read(name)), slopes.at(name), 2e-3);
    }
  });
}

void check_derivatives(const std::string& name, const std::function<TensorRef(Inputs&)>& function) {
  CAPTURE(name);
  Inputs in;
  // The square makes the upstream gradient depend on the inputs too.
  const TensorRef y = in.weighted(square(function(in) + 1) / 2);
  Slopes slopes;
  add_slopes(in, y, slopes);
  for (const TensorRef& x : in.varied) add_slopes(in, in.weighted(gradient(y, x)), slopes);
  check_slopes(in, slopes);
  if (on_chosen_device()) return;  // It may take seconds to compile a program.
  for (const auto& alone : slopes) check_slopes(in, {alone});
}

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

TEST_CASE("products") {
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
