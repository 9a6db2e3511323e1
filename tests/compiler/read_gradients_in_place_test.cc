#include "lazuli/compiler/passes/read_gradients_in_place.h"
#include "lazuli/compiler/passes/expand_gradients.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

/// The gradient of x, where pairwise_mul(x) is the second part of a concat along `axis`.
Graph gradient_through_concat(int64_t axis) {
  Graph graph;
  const TensorRef x = graph.input("x", {2, 6});
  const TensorRef joined = concat({graph.parameter("other", {2, 3}, Init::uniform(1)), pairwise_mul(x)}, axis);
  graph.add_output("slope", gradient(exp(joined), x));
  return graph;
}

TEST_CASE("a slice of the last axis is read at an offset, and one of another axis is not") {
  const std::string listing = after({expand_gradients, read_gradients_in_place}, gradient_through_concat(1));
  CHECK(count_of("= PairwiseMulBackward(offset=3)", listing) == 1);
  CHECK(count_of("= Slice", listing) == 0);
  CHECK_FALSE(changes(read_gradients_in_place, gradient_through_concat(0), {expand_gradients}));
  for (const int64_t axis : {0, 1})
    check_as_unoptimized(gradient_through_concat(axis), {{"x", random_floats({2, 6}, 1)}});
}

TEST_CASE("with three axes, it is still only the last one that is read at an offset") {
  for (const int64_t axis : {1, 2}) {
    Graph graph;
    const TensorRef x = graph.input("x", {kBatch, 3, 6});
    const TensorRef joined = concat({slice(x, 2, 0, 3), pairwise_mul(x)}, axis);
    graph.add_output("slope", gradient(exp(joined), x));
    CHECK(changes(read_gradients_in_place, graph, {expand_gradients}) == (axis == 2));
    check_as_unoptimized(graph, {{"x", random_floats({2, 3, 6}, 1)}});
  }
}

}  // namespace
}  // namespace lazuli::testing
