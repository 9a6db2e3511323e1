#include "lazuli/compiler/passes/remove_copies.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("the users of a copy read its input") {
  Graph graph;
  graph.add_output("y", exp(identity(stop_gradient(cast(graph.input("x", {kBatch}), DType::kF32)))));
  CHECK(after({remove_copies}, graph) == "\ny = Unary(exp) x\nreturn y\n");
}

TEST_CASE("a check stays, although its result is its input") {
  Graph graph;
  graph.add_output("y", check_finite(graph.input("x", {kBatch}), "x"));
  CHECK_FALSE(changes(remove_copies, graph));
}

}  // namespace
}  // namespace lazuli::testing
