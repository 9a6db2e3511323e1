#include "lazuli/device/passes/fuse_into_consumers.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

TEST_CASE_FIXTURE(Kernels, "a chain of maps moves into the reduce kernel at its end") {
  const Operand grown = map(temporary("a", {kBatch, 6}), Opcode::kExp, external("x", {kBatch, 6}));
  sum(result("y", {6}), map(temporary("b", {kBatch, 6}), Opcode::kNeg, grown));
  fuse_into_consumers(plan(), limits);
  CHECK(listing() == R"(
  reduce [batch, 6]
    v0 = exp(x)
    v1 = neg(v0)
    y = sum(v1)
)");
}

TEST_CASE_FIXTURE(Kernels, "a map whose output is a result stays out of a reduce kernel") {
  sum(result("y", {6}), map(result("a", {kBatch, 6}), Opcode::kExp, external("x", {kBatch, 6})));
  fuse_into_consumers(plan(), limits);
  CHECK(kinds() == "map reduce");
}

TEST_CASE_FIXTURE(Kernels, "a map that is read in another order stays out of its consumer") {
  const Operand grown = map(temporary("a", {3, 3}), Opcode::kExp, external("x", {3, 3}));
  recorder.map({3, 3}, {strided_view(grown, {1, 3})}, dense_view(result("y", {3, 3})), [](auto x) { return -x[0]; });
  fuse_into_consumers(plan(), limits);
  CHECK(kinds() == "map map");
}

TEST_CASE_FIXTURE(Kernels, "a consumer takes producers only up to the limit on instructions") {
  Operand chain = external("x", {6});
  for (const char* name : {"a", "b", "c", "d"}) chain = map(temporary(name, {6}), Opcode::kTanh, chain);
  fuse_into_consumers(plan(), {.instructions = 2});
  CHECK(kinds() == "map map");
}

}  // namespace
}  // namespace lazuli::testing
