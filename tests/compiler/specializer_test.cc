#include "lazuli/compiler/specializer.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

Specializer specializer_of(const TensorRef& y) { return Specializer({y.graph(), {GraphData::node_of(y)}}); }

TEST_CASE("the sizes go into types and attributes, and the batch stays free") {
  Graph graph;
  const Dim length("length");
  const TensorRef x = graph.input("x", {kBatch, length, 8});
  graph.input("unread", {Dim("other")});
  Specializer specializer = specializer_of(x + slice(graph.parameter("table", {9, 8}), 0, 0, length));
  CHECK(specializer.dims() == Dims{length});
  check_text(must(specializer.specialize({{5}})).to_string(), {"f32[batch, 5, 8]", "stop=5"});
  check_error(specializer.specialize({{10}}), {"slice", "stop 10"});
}

TEST_CASE("the batch gets a size only if a node needs it") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 4});
  CHECK(specializer_of(x - mean(x, {0})).dims().empty());
  for (const TensorRef& y :
       {transpose(x, {1, 0}), slice(x, 0, 0, 1), reshape(x, {-1}), x * graph.constant(Dim(kBatch))})
    CHECK(specializer_of(y).dims() == Dims{kBatch});
}

TEST_CASE("a size that comes out negative is an error, and not a position from the end") {
  Graph graph;
  const TensorRef x = graph.input("x", {Dim("n")});
  check_error(specializer_of(slice(x, 0, Dim("n") - 3, Dim("n"))).specialize({{2}}), {"n - 3 is -1"});
}

TEST_CASE("a size that has no value is an error") {
  Graph graph;
  const Dim n = graph.input("x", {Dim("n")}).shape().dim(0);
  for (const Dim size : {5 / (n - 10000), 5 % (n - 10000), n * n * n * n * n * n})
    check_error(specializer_of(graph.constant(size, DType::kI64)).specialize({{10000}}),
                {"overflows, or divides by 0"});
}

}  // namespace
}  // namespace lazuli::testing
