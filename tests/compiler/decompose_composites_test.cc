#include "lazuli/compiler/passes/decompose_composites.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("a composite becomes its primitives, of which the last has its name") {
  Graph graph;
  graph.add_output("y", rms_norm(graph.input("x", {kBatch, 4}), graph.parameter("scale", {4}), 0.5));
  CHECK(count_of("y = rms_norm(epsilon=0.5) x, scale\n", after({}, graph)) == 1);
  const std::string listing = after({decompose_composites}, graph);
  check_text(listing, {"%2 = Normalize(rms, epsilon=0.5) x\ny = Binary(mul) %2, scale\nreturn y\n"});
}

TEST_CASE("a composite within a composite is decomposed too") {
  Graph graph;
  graph.add_output("y", accuracy(graph.input("x", {kBatch, 4}), graph.input("label", {kBatch}, DType::kI32)));
  const std::string listing = after({decompose_composites}, graph);
  CHECK(count_of("argmax", listing) == 0);
  CHECK(count_of("= Reduce(max", listing) == 2);
}

TEST_CASE("dropout is decomposed by the mode") {
  Graph graph;
  graph.add_output("y", exp(dropout(graph.input("x", {kBatch, 4}), 0.25)));
  CHECK(after({decompose_composites}, graph) == "\ny = Unary(exp) x\nreturn y\n");
  CHECK(count_of("= Dropout(p=0.25) x", after({decompose_composites}, graph, {.training = true})) == 1);
}

}  // namespace
}  // namespace lazuli::testing
