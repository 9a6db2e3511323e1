#include "lazuli/device/passes/check_support.h"
#include "lazuli/device/kernel/attention.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

TEST_CASE_FIXTURE(Kernels, "an opcode is refused only if the back end lacks it") {
  map(result("y", {4}), Opcode::kTanh, external("x", {4}));
  limits.opcodes = ~LZ_BIT(LZ_EXP);
  must(check_support(plan(), operations, limits));

  limits.opcodes = ~LZ_BIT(LZ_TANH);
  const absl::Status status = check_support(plan(), operations, limits);
  check_error(status, {"Test needs the opcode tanh, which this device lacks"});
  CHECK(absl::IsUnimplemented(status));
}

TEST_CASE_FIXTURE(Kernels, "a back end without a required kernel is incomplete") {
  sum(result("y", {}), external("x", {4}));
  limits.kernels = ~LZ_BIT(LZ_REDUCE);
  CHECK(absl::IsFailedPrecondition(check_support(plan(), operations, limits)));
}

TEST_CASE_FIXTURE(Kernels, "a back end without attention only lacks a feature") {
  const Operand x = external("x", {5, 4});
  recording.record(make_attention({x, x, x, std::nullopt, result("y", {5, 4}), temporary("s", {5, 2})},
                                  {.causal = false, .scale = 1}));
  CHECK(absl::IsUnimplemented(check_support(plan(), operations, limits)));

  limits.kernels |= kAttentionKernels;
  must(check_support(plan(), operations, limits));
}

}  // namespace
}  // namespace lazuli::testing
