#include "lazuli/device/passes/narrow_matmuls.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

TEST_CASE_FIXTURE(Kernels, "large matmuls share rounded copies of their inputs, if the back end multiplies those") {
  const Operand x = external("x", {kBatch, 64});
  matmul(result("y", {kBatch, 64}), x, external("w", {64, 64}));
  matmul(result("z", {kBatch, 48}), x, external("v", {64, 48}));
  matmul(result("score", {kBatch, 1}), x, external("u", {64, 1}));

  limits.layouts = 0;
  narrow_matmuls(plan(), DType::kBf16, limits);
  CHECK(kinds() == "matmul matmul matmul");

  limits.layouts = LZ_BIT(LZ_BF16_MATMUL);
  narrow_matmuls(plan(), DType::kBf16, limits);
  REQUIRE(kinds() == "map map matmul map matmul matmul");
  CHECK(plan().phases[0].kernels[4].inputs[0].dtype == DType::kBf16);
  CHECK(plan().phases[0].kernels[5].inputs[0].dtype == DType::kF32);
}

}  // namespace
}  // namespace lazuli::testing
