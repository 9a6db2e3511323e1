#include "lazuli/compiler/outline_loops.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("a loop becomes one node, without what does not depend on the step or is not read") {
  Graph graph;
  const TensorRef x = graph.input("x", {2});
  const auto step = [&](const ScanStep& now) { return StepResults{{now.state[0] * exp(x), sin(now.state[1])}}; };
  graph.add_output("y", scan({x, cos(x)}, {}, step, {.length = 5}).state[0]);
  const std::string listing = after({outline_loops}, graph);
  CHECK(position_of("Unary(exp)", listing) < position_of("Loop(length=5", listing));
  CHECK(count_of("Binary(mul)", listing) + count_of("Carry", listing) == 0);
  CHECK(count_of("sin", on_cpu().compile(graph).list_operations()) == 0);
}

TEST_CASE("a graph without loops stays as it is") { CHECK_FALSE(changes(outline_loops, small_classifier())); }

}  // namespace
}  // namespace lazuli::testing
