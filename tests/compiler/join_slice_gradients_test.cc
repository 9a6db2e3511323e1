#include "lazuli/compiler/passes/join_slice_gradients.h"
#include "lazuli/compiler/passes/expand_gradients.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

/// Whether the gradients of slices of 6 columns, from these starts and of 2 columns each, are joined.
bool joins(const std::vector<int64_t>& starts) {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 6});
  TensorRef y = graph.constant(1);
  for (const int64_t start : starts) y = sin(y) * slice(x, 1, start, start + 2);
  graph.add_output("slope", gradient(y, x));
  check_as_unoptimized(graph, {{"x", random_floats({3, 6}, 1)}});
  return changes(join_slice_gradients, graph, {expand_gradients});
}

TEST_CASE("the gradients of slices are joined only if they cover the tensor once") {
  CHECK(joins({4, 0, 2}));
  CHECK_FALSE(joins({0, 2}));
  CHECK_FALSE(joins({0, 1, 4}));
  CHECK_FALSE(joins({0, 2, 2, 4}));
}

}  // namespace
}  // namespace lazuli::testing
