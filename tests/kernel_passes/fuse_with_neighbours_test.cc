#include "lazuli/device/passes/fuse_with_neighbours.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

TEST_CASE_FIXTURE(Kernels, "two maps that read the same elements become one") {
  const Operand x = external("x", {kBatch, 6});
  map(result("a", {kBatch, 6}), Opcode::kExp, x);
  map(result("b", {kBatch, 6}), Opcode::kNeg, x);
  fuse_with_neighbours(plan(), limits);
  CHECK(listing() == R"(
  map [batch, 6]
    v0 = exp(x)
    v1 = neg(x)
    a = v0
    b = v1
)");
}

TEST_CASE_FIXTURE(Kernels, "a map does not move to before a kernel that it reads") {
  const Operand x = external("x", {kBatch, 6});
  const Operand total = sum(temporary("total", {6}), map(temporary("a", {kBatch, 6}), Opcode::kExp, x));
  map(result("y", {kBatch, 6}), Opcode::kSub, x, total);
  fuse_with_neighbours(plan(), limits);
  CHECK(kinds() == "map reduce map");
}

TEST_CASE_FIXTURE(Kernels, "a map does not join one whose output it reads in another order") {
  const Operand x = external("x", {3, 3});
  const Operand grown = map(temporary("a", {3, 3}), Opcode::kExp, x);
  recorder.map({3, 3}, {dense_view(x), strided_view(grown, {1, 3})}, dense_view(result("y", {3, 3})),
               [](auto loads) { return loads[0] + loads[1]; });
  fuse_with_neighbours(plan(), limits);
  CHECK(kinds() == "map map");
}

TEST_CASE_FIXTURE(Kernels, "an update stays behind the check of its gradient") {
  const Operand gradient = map(temporary("g", {6}), Opcode::kExp, external("x", {6}));
  recorder.check_finite(gradient, "the gradient");
  map(result("next", {6}), Opcode::kSub, external("w", {6}), gradient);
  fuse_with_neighbours(plan(), limits);
  CHECK(kinds() == "map check_finite map");
}

}  // namespace
}  // namespace lazuli::testing
