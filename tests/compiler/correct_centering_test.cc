#include "lazuli/compiler/passes/correct_centering.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("subtracting a tensor's own mean is corrected by the mean of the differences") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 4});
  graph.add_output("y", x - mean(x, {0}));
  CHECK(after({correct_centering}, graph) == R"(
%1 = Reduce(mean, axes=[0]) x
%2 = Offsets x, %1
%3 = Reduce(mean, axes=[0]) %2
%4 = IfFinite %3
y = Centered x, %1, %4
return y
)");
}

TEST_CASE("other subtractions are left alone") {
  using Subtraction = TensorRef (*)(const TensorRef& x);
  const std::array<Subtraction, 4> others = {
      [](const TensorRef& x) { return x - mean(x, {1}); },  // Each row's mean lands on a column.
      [](const TensorRef& x) { return x - mean(abs(x), {1}, true); },
      [](const TensorRef& x) { return x - sum(x, {1}, true); },
      [](const TensorRef& x) { return mean(x, {1}, true) - x; }};
  for (const Subtraction subtract : others) {
    Graph graph;
    graph.add_output("y", subtract(graph.input("x", {3, 3})));
    CHECK_FALSE(changes(correct_centering, graph));
  }
}

}  // namespace
}  // namespace lazuli::testing
