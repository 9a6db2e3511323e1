// Trigonometry, bits, einsum, Fourier transforms and random tensors, against the standard library and plain loops.
#include <cmath>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("trigonometric functions keep their relative accuracy, from tiny arguments to huge ones") {
  struct Function {
    const char* name;
    TensorRef (*ours)(const Arg&);
    double (*theirs)(double);
  };
  const std::vector<Function> functions = {
      {"tan", tan, std::tan},       {"asin", asin, std::asin},    {"acos", acos, std::acos},
      {"atan", atan, std::atan},    {"sinh", sinh, std::sinh},    {"cosh", cosh, std::cosh},
      {"asinh", asinh, std::asinh}, {"acosh", acosh, std::acosh}, {"atanh", atanh, std::atanh},
      {"expm1", expm1, std::expm1}, {"log1p", log1p, std::log1p}};
  const std::vector<float> points = {0,     1e-20, -1e-6, 0.01, -0.4,  0.7,  0.999, 1,     -1,
                                     1.001, -2.5,  30,    89,   -1e30, 1e30, kInf,  -kInf, kNan};
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch});
  for (const Function& function : functions) graph.add_output(function.name, function.ours(x));

  const Arrays found = must(on_any().evaluate(graph, {{"x", floats({std::ssize(points)}, points)}}));
  for (const Function& function : functions) {
    for (int64_t i = 0; i < std::ssize(points); ++i) {
      const double expected = static_cast<float>(function.theirs(points[i]));
      const double value = found.at(function.name).at(i);
      const bool agrees = std::isfinite(expected) ? std::abs(value - expected) <= 2e-6 * std::abs(expected)
                                                  : value == expected || (std::isnan(value) && std::isnan(expected));
      CHECK_MESSAGE(agrees, std::string(function.name), "(", points[i], ") is ", value, ", not ", expected);
    }
  }
}

TEST_CASE("atan2, bits, einsum and transforms") {
  Graph graph;
  const TensorRef m = graph.input("m", {2, 2});
  const TensorRef bits = graph.input("integers", {2}, DType::kI32);
  graph.add_output("atan2", atan2(m, transpose(m, {1, 0})));
  graph.add_output("bits", concat({bitwise_and(bits, 10), bitwise_or(bits, 10), bitwise_xor(bits, 10)}, 0));
  graph.add_output("trace", einsum("ii", {m}));
  graph.add_output("chain", einsum("ab,cb,c->a", {m, m, cast(bits, DType::kF32)}));
  graph.add_output("dft", dft(reshape(m, {4, 1})));
  graph.add_output("stft", stft(reshape(m, {4}), graph.parameter("window", floats({2}, {1, 2})), 2));

  const Arrays found =
      must(on_any().evaluate(graph, {{"m", floats({2, 2}, {1, -2, 0, -4})}, {"integers", ints({2}, {12, -1})}}));
  check_values(found.at("atan2"), {std::atan2(1, 1), std::atan2(-2, 0), std::atan2(0, -2), std::atan2(-4, -4)});
  check_values(found.at("bits"), {8, 10, 14, -1, 6, -11});
  check_values(found.at("trace"), {-3});
  check_values(found.at("chain"), {52, 80});
  check_values(found.at("dft"), {-5, 0, 1, -2, 7, 0, 1, 2}, 0);
  check_values(found.at("stft"), {-3, 0, 5, 0, -8, 0, 8, 0}, 0);
}

TEST_CASE("a bad equation is named") {
  for (const char* equation : {"ab,bc->ad", "ab->a", "abc,bc", "a1,bc", "ab,ab->aa"}) {
    Graph graph;
    einsum(equation, {graph.input("a", {2, 2}), graph.input("b", {2, 2})});
    check_error(graph.status(), {"einsum"});
  }
}

TEST_CASE("a convolution and pools over three axes") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 1, 3, 2, 2});
  graph.add_output("conv", conv3d(x, graph.parameter("w", floats({1, 1, 2, 1, 2}, {1, 10, 100, 1000}))));
  graph.add_output("max", max_pool3d(x, 2, {.stride = 1}));
  graph.add_output("mean", avg_pool3d(x, {3, 1, 2}));
  const Arrays found =
      must(on_any().evaluate(graph, {{"x", floats({1, 1, 3, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2})}}));
  check_values(found.at("conv"), {6521, 8743, 965, 2187});
  check_values(found.at("max"), {8, 9});
  check_values(found.at("mean"), {23.0 / 6, 25.0 / 6});
}

TEST_CASE("random tensors have their moments, differ between nodes and runs, and follow the key") {
  Graph graph;
  const TensorRef like = zeros(graph, {20'000});
  const TensorRef uniform = random_uniform(like);
  const TensorRef normal = random_normal(like);
  const auto moment = [](const TensorRef& x) { return mean(x, {0}, true); };
  graph.add_output("moments", concat({moment(uniform), moment(square(uniform)), moment(normal), moment(square(normal)),
                                      moment(normal * random_normal(like))},
                                     0));
  Program program = on_any().compile(graph);
  const auto draw = [&] {
    must(program.run());
    return values_of(must(program.read("moments")));
  };
  CHECK(draw() != draw());
  program.set_random_key({.seed = 5});
  CHECK(draw() == draw());
  check_values(must(program.read("moments")), {0.5, 1.0 / 3, 0, 1, 0}, 0.04);
}

}  // namespace
}  // namespace lazuli::testing
