// Scatters, sorting, and selecting by the data.
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("scatters replace with the last update, or reduce") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 3});
  const TensorRef indices = graph.input("indices", {kBatch, 4}, DType::kI32);
  const TensorRef updates = graph.input("updates", {kBatch, 4});
  for (size_t i = 0; i < kScatterReductionNames.size(); ++i)
    graph.add_output(kScatterReductionNames[i], scatter(x, indices, updates, 1, static_cast<ScatterReduction>(i)));
  graph.add_output("shared", index_scatter(x, graph.parameter("list", ints({4}, {1, 1, -1, 0})), updates, 1));

  Arrays data = {{"x", floats({1, 3}, {1, 2, 3})},
                 {"indices", ints({1, 4}, {2, 0, 2, -1})},
                 {"updates", floats({1, 4}, {5, -1, 4, kNan})}};
  const Arrays found = must(on_any().evaluate(graph, data));
  check_values(found.at("none"), {-1, 2, 4});
  check_values(found.at("add"), {0, 2, 12});
  check_values(found.at("mul"), {-1, 2, 60});
  check_values(found.at("max"), {1, 2, 5});
  check_values(found.at("min"), {-1, 2, 3});
  check_values(found.at("shared"), {kNan, -1, 3});

  data["indices"] = ints({1, 4}, {2, 3, 0, 0});
  check_error(on_cpu().evaluate(graph, data), {"\"indices\"", "3"});
}

TEST_CASE("sorting is stable, and NaN is the largest") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 5});
  graph.add_output("order", argsort(x));
  const Sorted best = top_k(x, 3);
  graph.add_output("values", best.values);
  graph.add_output("indices", best.indices);
  const Arrays found = must(on_any().evaluate(graph, {{"x", floats({1, 5}, {2, kNan, -kInf, 2, 0})}}));
  check_values(found.at("order"), {2, 4, 0, 3, 1});
  check_values(found.at("values"), {kNan, 2, 2});
  check_values(found.at("indices"), {1, 0, 3});
}

TEST_CASE("one program gives results of each run's own size, even of none") {
  Graph graph;
  const TensorRef x = graph.input("x", {Dim("n")});
  const TensorRef positive = compress(x, x > 0, 0);
  graph.add_output("positive", positive);
  graph.add_output("large", nonzero(positive > 4));
  const Unique distinct = unique(positive);
  graph.add_output("values", distinct.values);
  graph.add_output("counts", distinct.counts);

  Program program = on_any().compile(graph);
  must(program.bind("x", floats({5}, {7, -1, 3, 7, 0})));
  must(program.run());
  check_values(must(program.read("positive")), {7, 3, 7});
  check_values(must(program.read("large")), {0, 2});
  check_values(must(program.read("values")), {3, 7});
  check_values(must(program.read("counts")), {1, 2});

  must(program.bind("x", floats({2}, {-1, 0})));
  must(program.run());
  CHECK(must(program.read("large")).shape() == Shape{0, 1});
  CHECK(must(program.read("values")).shape() == Shape{0});
}

TEST_CASE("suppression passes over boxes that overlap a better one, or score too low") {
  Graph graph;
  const Dim count("n");
  graph.add_output("y",
                   non_max_suppression(graph.input("boxes", {count, 4}), graph.input("scores", {count}), 3, 0.5, 0.1));
  // The first two overlap by 3/5.
  const Array boxes = floats({4, 4}, {0, 0, 1, 4, 1, 5, 0, 1, 5, 5, 6, 6, 8, 8, 9, 9});
  check_values(
      must(on_any().evaluate(graph, {{"boxes", boxes}, {"scores", floats({4}, {0.8, 0.9, 0.2, 0.05})}})).at("y"),
      {1, 2, -1});
  check_values(must(on_cpu().evaluate(graph, {{"boxes", floats({0, 4}, {})}, {"scores", floats({0}, {})}})).at("y"),
               {-1, -1, -1});
}

}  // namespace
}  // namespace lazuli::testing
