#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

Evaluator evaluator_of(const Graph& graph, const EvaluatorOptions& options = {}) {
  return must(Evaluator::create(graph, must(Parameters::create(graph, on_any().device)), options));
}

TEST_CASE("cutting the batch into parts changes neither outputs nor gradients") {
  Graph graph;
  const TensorRef w = graph.parameter("w", {}, Init::constant(2));
  const TensorRef y = graph.input("x", {kBatch}) * w + graph.input("shift", {});
  graph.add_output("y", y);
  graph.add_output("twice", 2 * w);
  graph.set_loss(y);
  Evaluator evaluator = evaluator_of(graph, {.gradients = true});
  for (const int64_t batch : {0, 1, 2, 5, 9}) {
    const Arrays results = must(evaluator.run({{"x", floats({5}, {1, 2, 3, 4, 10})}, {"shift", filled({}, 1)}}, batch));
    check_values(results.at("y"), {3, 5, 7, 9, 21});
    check_values(results.at("twice"), {4});
    check_values(results.at("w.grad"), {4});
  }
}

TEST_CASE("what mixes samples is refused in parts, by name, and only if it is asked for") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 2});
  graph.name("centred", x - graph.name("average", mean(x, {0})));
  graph.name("shares", softmax(x, 0));
  graph.name("rows", softmax(x));
  const Arrays data = {{"x", floats({3, 2}, {1, 1, 2, 2, 6, 6})}};
  const auto run = [&](const std::string& output, int64_t batch) {
    return evaluator_of(graph, {.outputs = std::vector{output}}).run(data, batch);
  };
  check_error(run("centred", 2), {"\"average\"", "mixes samples"});
  check_error(run("shares", 2), {"\"shares\"", "mixes samples"});
  check_values(must(run("centred", 3)).at("centred"), {-2, -2, -1, -1, 3, 3});
  check_values(must(run("rows", 2)).at("rows"), std::vector(6, 0.5));
}

TEST_CASE("a bad index in a later part is named by its row in the data") {
  const Arrays data = classifier_data(10);
  data.at("label").values<int32_t>()[9] = -7;
  check_error(evaluator_of(small_classifier(), {.gradients = true}).run(data, 4), {"\"label\"", "row 9", "-7"});
}

}  // namespace
}  // namespace lazuli::testing
