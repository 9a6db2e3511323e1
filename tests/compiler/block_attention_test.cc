#include "lazuli/compiler/passes/block_attention.h"
#include "lazuli/compiler/passes/decompose_composites.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

Graph attention_in_arithmetic(int64_t queries, int64_t softmax_axis = -1, bool shows_weights = false) {
  Graph graph;
  const TensorRef q = graph.input("x", {kBatch, 1, 1, 3}) * graph.parameter("q", {2, queries, 3}, Init::uniform(2));
  const TensorRef scores = matmul(q, graph.parameter("k", {2, 3, 400}, Init::uniform(2))) / 2;
  const TensorRef spread = softmax(scores + graph.parameter("mask", {queries, 400}, Init::uniform(1)), softmax_axis);
  const TensorRef weights = dropout(where(not_equal(spread, spread), 0, spread));
  if (shows_weights) graph.add_output("weights", weights);
  graph.add_output("y", matmul(weights, graph.parameter("v", {400, 5}, Init::uniform(1))));
  return graph;
}

int count_softmaxes(const Graph& graph, const CompileMode& mode = with_tiles()) {
  return count_of("= Softmax", after({decompose_composites, block_attention}, graph, mode));
}

TEST_CASE("decomposed attention takes its queries in blocks, unless its rows mix or are needed") {
  Graph graph = attention_in_arithmetic(190);
  CHECK(count_softmaxes(graph) == 3);
  graph.set_loss(sum(square(graph.find("y")), {1, 2, 3}));
  check_as_unoptimized(graph, {{"x", random_floats({3, 1, 1, 3}, 1)}});
  CHECK(count_softmaxes(attention_in_arithmetic(4096)) == 32);
  CHECK(count_softmaxes(attention_in_arithmetic(130)) == 1);
  CHECK(count_softmaxes(attention_in_arithmetic(190), CompileMode()) == 1);
  CHECK(count_of("= Softmax", on_cpu().compile(graph).list_operations()) == 3);
  CHECK(count_softmaxes(attention_in_arithmetic(190, /*softmax_axis=*/-2)) == 1);
  CHECK(count_softmaxes(attention_in_arithmetic(190, -1, /*shows_weights=*/true)) == 1);
}

TEST_CASE("scores that have been mixed across the queries are not computed in blocks") {
  Graph graph;
  const TensorRef scores = matmul(graph.input("x", {kBatch, 190, 3}), graph.parameter("k", {3, 400}, Init::uniform(2)));
  const TensorRef weights = softmax(log_softmax(scores, -2));
  graph.add_output("y", matmul(weights, graph.parameter("v", {400, 5}, Init::uniform(1))));
  CHECK(count_softmaxes(graph) == 1);
  check_as_unoptimized(graph, {{"x", random_floats({2, 190, 3}, 1)}});
}

}  // namespace
}  // namespace lazuli::testing
