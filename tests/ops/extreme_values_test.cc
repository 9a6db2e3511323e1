// Operations where a part of their formula overflows or is singular, although the function is not. The expected values
// are the functions' limits.
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

/// "y" and its first two derivatives, "slope" and "curvature".
Graph with_derivatives(const std::function<TensorRef(const TensorRef&)>& function) {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch});
  graph.add_output("y", function(x));
  graph.add_output("slope", gradient(graph.find("y"), x));
  graph.add_output("curvature", gradient(graph.find("slope"), x));
  return graph;
}

Arrays x_of(const std::vector<float>& values) { return {{"x", floats({std::ssize(values)}, values)}}; }

TEST_CASE("far from 0, the gated activations are relu") {
  for (TensorRef (*const activation)(const Arg&) : {gelu, gelu_tanh, silu}) {
    const Graph graph = with_derivatives(activation);
    for_each_setup([&](const Setup& setup) {
      const Arrays results = must(setup.evaluate(graph, x_of({1e20, -1e20, kInf, -kInf, -200, kNan})));
      check_values(results.at("y"), {1e20, 0, kInf, 0, 0, kNan});
      check_values(results.at("slope"), {1, 0, 1, 0, 0, kNan});
      check_values(must(results.at("curvature").rows(0, 5)), {0, 0, 0, 0, 0});
    });
  }
}

TEST_CASE("a second derivative is finite where only the function overflows") {
  for_each_setup([](const Setup& setup) {
    const auto curvature = [&](const std::function<TensorRef(const TensorRef&)>& function, const Arrays& data) {
      return must(setup.evaluate(with_derivatives(function), data)).at("curvature");
    };
    check_values(curvature(square, x_of({3e38, -kInf})), {2, 2});
    check_values(curvature([](const TensorRef& x) { return log(x); }, x_of({0})), {-kInf});
    check_values(curvature([](const TensorRef& x) { return softplus(x); }, x_of({-200})), {0});
  });
}

TEST_CASE("quantising a huge value, and an infinite logit on the target's side") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch});
  graph.add_output("quantized", fake_quantize(x, 64));
  graph.add_output("loss", binary_cross_entropy_with_logits(x, graph.input("target", {kBatch})));
  const Arrays data = {{"x", floats({5}, {3e38, kInf, -kInf, -kInf, kNan})}, {"target", floats({5}, {1, 1, 0, 1, 0})}};
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(graph, data));
    check_values(results.at("quantized"), {3e38, kInf, -kInf, -kInf, kNan});
    check_values(results.at("loss"), {0, 0, 0, kInf, kNan});
  });
}

TEST_CASE("a cast to i32 of a value that does not fit is an error") {
  Graph graph;
  graph.add_output("y", cast(graph.input("x", {kBatch}), DType::kI32));
  Graph of_constant;
  of_constant.add_output("y", cast(of_constant.constant(3e9), DType::kI32));
  for_each_setup([&](const Setup& setup) {
    Evaluator evaluator =
        must(Evaluator::create(graph, must(Parameters::create(graph, setup.device)), {.optimize = setup.optimize}));
    check_error(evaluator.run(x_of({1, 0x1p31})), {"cast, row 1", "above 2147483647", "does not fit in an i32"});
    check_error(evaluator.run(x_of({1, 2, -kInf}), /*batch=*/2), {"row 2", "below -2147483648"});
    check_error(evaluator.run(x_of({kNan})), {"row 0", "NaN"});
    check_values(must(evaluator.run(x_of({-0x1p31, 0x1.fffffep30}))).at("y"), {INT32_MIN, 2147483520}, 0);
    check_error(setup.evaluate(of_constant), {"above 2147483647"});
  });
}

TEST_CASE("an f64 fits in an i32 up to the last fraction") {
  Graph graph;
  graph.add_output("y", cast(graph.input("x", {2}, DType::kF64), DType::kI32));
  const auto cast_of = [&](const std::vector<double>& values) {
    return on_cpu().evaluate(graph, {{"x", must(Array::from({2}, values))}});
  };
  check_values(must(cast_of({-2147483648.9, 2147483647.9})).at("y"), {INT32_MIN, INT32_MAX}, 0);
  check_error(cast_of({-2147483649, 0}), {"below"});
}

}  // namespace
}  // namespace lazuli::testing
