#include "lazuli/device/passes/remove_dead_kernels.h"
#include "lazuli/device/kernel/attention.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

TEST_CASE_FIXTURE(Kernels, "a chain that nothing reads goes, and one that leads to a result stays") {
  const Operand x = external("x", {4});
  map(temporary("b", {4}), Opcode::kNeg, map(temporary("a", {4}), Opcode::kExp, x));
  map(result("y", {4}), Opcode::kAbs, map(temporary("c", {4}), Opcode::kSin, x));
  remove_dead_kernels(plan());
  CHECK(listing() == R"(
  map [4]
    v0 = sin(x)
    c = v0
  map [4]
    v0 = abs(c)
    y = v0
)");
}

TEST_CASE_FIXTURE(Kernels, "a check keeps what it reads alive") {
  recorder.check_finite(map(temporary("a", {4}), Opcode::kExp, external("x", {4})), "a");
  remove_dead_kernels(plan());
  CHECK(kinds() == "map check_finite");
}

TEST_CASE_FIXTURE(Kernels, "attention keeps its statistics although nothing reads them") {
  const Operand x = external("x", {5, 4});
  recording.record(make_attention({x, x, x, std::nullopt, result("y", {5, 4}), temporary("s", {5, 2})},
                                  {.causal = true, .scale = 0.5}));
  remove_dead_kernels(plan());
  CHECK(listing() == R"(
  attention [5, 5, 4, 4]
    y, s = attention(x, x, x, scale=0.5, causal)
)");
}

}  // namespace
}  // namespace lazuli::testing
