#include <cmath>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("the graph keeps its first error, with both shapes and the caller's line") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 3});
  const TensorRef b = graph.parameter("b", {4});
  const int line = __LINE__ + 1;
  const TensorRef y = softmax(relu(x + b), 7);
  graph.add_output("y", y);
  const std::vector<std::string> parts = {"add: ", "[batch, 3]", "[4]", "building_test.cc:" + std::to_string(line)};
  check_error(graph.status(), parts);
  check_error(Program::compile(graph, on_cpu().device), parts);
  check_error(Trainer::create(graph, on_cpu().device, AdamW()), parts);
  check_error(graph_document(graph), parts);
}

TEST_CASE("a TensorRef from another graph, or from none, is an error") {
  Graph other;
  const TensorRef foreign = other.input("foreign", {2});
  const std::vector<std::function<void(Graph&, const TensorRef&)>> uses = {
      [](Graph& graph, const TensorRef& t) { add(graph.input("x", {2}), t); },
      [](Graph& graph, const TensorRef& t) { gradient(graph.input("x", {2}), t); },
      [](Graph& graph, const TensorRef& t) { graph.add_output("y", t); },
      [](Graph& graph, const TensorRef& t) { graph.set_loss(t); },
      [](Graph& graph, const TensorRef& t) { graph.freeze(t); },
  };
  for (const auto& use : uses) {
    for (const auto& [tensor, message] : {std::pair(foreign, "\"foreign\" belongs to another graph"),
                                          {TensorRef(), "empty"},
                                          {relu(1.0), "relu: at least one input"}}) {
      Graph graph;
      use(graph, tensor);
      check_error(graph.status(), {message});
    }
  }
  must(other.status());
}

TEST_CASE("a TensorRef keeps its graph alive") {
  const TensorRef x = Graph().parameter("x", {}, Init::constant(3));
  x.graph().add_output("y", x * x);
  check_values(must(on_cpu().evaluate(x.graph())).at("y"), {9});
}

TEST_CASE("bad names and leaves") {
  const auto check_refused = [](const std::function<void(Graph&)>& build, const std::string& message) {
    Graph graph;
    graph.input("x", {kBatch, 2});
    build(graph);
    check_error(graph.status(), {message});
  };
  check_refused([](Graph& g) { g.parameter("x", {2}); }, "\"x\" is taken");
  check_refused([](Graph& g) { g.input("", {2}); }, "empty");
  check_refused([](Graph& g) { g.name("lazuli.y", relu(g.find("x"))); }, "reserved");
  check_refused([](Graph& g) { g.input("y", {2, -1}); }, "cannot be negative");
  check_refused([](Graph& g) { g.input("y", {1, 1, 1, 1, 1, 1, 1, 1, 1}); }, "the limit is 8");
  check_refused([](Graph& g) { g.input("y", {1 << 30, 1 << 30, 1 << 30}); }, "does not fit in memory");
  check_refused([](Graph& g) { g.parameter("w", {kBatch, 2}); }, "no batch");
  check_refused([](Graph& g) { g.parameter("w", {2}, Init::normal(-1)); }, "scale");
  check_refused([](Graph& g) { g.freeze(g.find("x")); }, "only a parameter");
  check_refused([](Graph& g) { affine("a", affine("a", g.find("x"), 2), 2); }, "\"a.weight\" is taken");
}

TEST_CASE("a tensor can be an output under several names") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch});
  for (const char* name : {"x", "same", "again"}) graph.add_output(name, x);
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(graph, {{"x", floats({2}, {1, 2})}}));
    CHECK(results.size() == 3);
    for (const auto& [name, values] : results) check_values(values, {1, 2});
  });
}

TEST_CASE("initial values follow their distribution, and depend on the seed and the name alone") {
  Graph graph;
  graph.parameter("normal", {100'000}, Init::normal(2));
  graph.parameter("uniform", {100'000}, Init::uniform(3));
  const Device device = on_cpu().device;
  const Arrays first = must(must(Parameters::create(graph, device, 1)).get_all());
  for (const auto& [name, variance, fourth] : {std::tuple("normal", 4.0, 48.0), {"uniform", 3.0, 16.2}}) {
    std::array<double, 3> moments{};
    for (const double value : first.at(name).values()) {
      moments = {moments[0] + value / 1e5, moments[1] + value * value / 1e5, moments[2] + std::pow(value, 4) / 1e5};
    }
    CHECK(std::abs(moments[0]) < 0.03);
    CHECK(moments[1] == doctest::Approx(variance).epsilon(0.02));
    CHECK(moments[2] == doctest::Approx(fourth).epsilon(0.05));
  }
  CHECK_FALSE(same_bits(first, must(must(Parameters::create(graph, device, 2)).get_all())));

  Graph reordered;
  reordered.parameter("uniform", {100'000}, Init::uniform(3));
  reordered.parameter("normal", {100'000}, Init::normal(2));
  CHECK(same_bits(first, must(must(Parameters::create(reordered, on_reference().device, 1)).get_all())));
}

TEST_CASE("one layer used twice gets the sum of both gradients") {
  Graph graph;
  const Affine layer(graph, "layer", 1, 1);
  graph.set_loss(layer(layer(graph.input("x", {kBatch, 1}))));
  for_each_setup([&](const Setup& setup) {
    const Parameters parameters = must(Parameters::create(graph, setup.device));
    must(parameters.set_all({{"layer.weight", filled({1, 1}, 3)}, {"layer.bias", filled({1}, 1)}}));
    Evaluator evaluator = must(Evaluator::create(graph, parameters, {.gradients = true, .optimize = setup.optimize}));
    const Arrays results = must(evaluator.run({{"x", filled({1, 1}, 2)}}));
    check_values(results.at("layer.weight.grad"), {2 * 3 * 2 + 1});  // Of w²x + wb + b.
    check_values(results.at("layer.bias.grad"), {3 + 1});
  });
}

TEST_CASE("a parameter starts from the values that its array had then") {
  Graph graph;
  const Array values = floats({1}, {1});
  graph.parameter("first", values);
  values.set(0, 2);
  graph.parameter("second", values);
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  check_values(must(parameters.get("first")), {1}, 0);
  check_values(must(parameters.get("second")), {2}, 0);
}

}  // namespace
}  // namespace lazuli::testing
