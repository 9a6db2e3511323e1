#include "lazuli/compiler/passes/widen_narrow_types.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("an operation on a narrow type computes in the wide one, and rounds its result") {
  Graph graph;
  graph.add_output("y", reshape(exp(graph.input("x", {kBatch, 1}, DType::kF16)), {kBatch}));
  const std::string listing = after({widen_narrow_types}, graph);
  CHECK(position_of("Cast(f32) x", listing) < position_of("Unary(exp)", listing));
  CHECK(position_of("Unary(exp)", listing) < position_of("RoundTo(f16)", listing));
  CHECK(count_of("RoundTo", listing) == 1);  // A reshape has nothing to round.
  check_text(listing, {"y = Cast(f16)"});
}

TEST_CASE("indices become i32, and a graph of wide types stays as it is") {
  for (const DType dtype : {DType::kI64, DType::kU8, DType::kI32}) {
    Graph graph;
    graph.add_output("y", embedding("table", graph.input("x", {kBatch}, dtype), 4, 2));
    CHECK(changes(widen_narrow_types, graph) == (dtype != DType::kI32));
  }
}

}  // namespace
}  // namespace lazuli::testing
