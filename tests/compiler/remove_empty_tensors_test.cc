#include "lazuli/compiler/passes/remove_empty_tensors.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("nothing reads a tensor without elements") {
  Graph graph;
  const TensorRef none = exp(graph.input("none", {kBatch, 0, 8}));
  graph.add_output("total", sum(none, {1}));
  graph.add_output("joined", concat({none, graph.input("some", {kBatch, 3, 8})}, 1));
  const std::string listing = after({remove_empty_tensors}, graph);
  CHECK(count_of("none", listing) + count_of("exp", listing) == 0);
  check_text(listing, {"total = Constant(0", "joined = Concat(axis=1) some\n"});
}

TEST_CASE("an element cannot be taken from nothing") {
  Graph graph;
  graph.add_output("y", gather(graph.input("x", {kBatch, 0}), graph.input("i", {kBatch, 1}, DType::kI32), 1));
  check_error(Program::compile(graph, on_cpu().device), {"without elements", "[batch, 0]"});
}

}  // namespace
}  // namespace lazuli::testing
