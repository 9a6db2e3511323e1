#include "lazuli/device/passes/write_through_transposes.h"

#include "lazuli/device/kernel/attention.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

/// Attention over two heads of three queries and a width of five, and a transpose that joins the heads.
struct JoinedHeads : Kernels {
  JoinedHeads() {
    limits.kernels |= kAttentionKernels;
    const Operand x = external("x", heads.shape());
    recording.record(make_attention({x, x, x, std::nullopt, heads, temporary("statistics", {kBatch, 2, 3, 2})}, {}));
    recorder.copy(joined.shape(), strided_view(heads, {30, 5, 15, 1}), dense_view(joined));
  }

  Operand heads = temporary("heads", {kBatch, 2, 3, 5});
  Operand joined = result("joined", {kBatch, 3, 2, 5});
};

TEST_CASE_FIXTURE(JoinedHeads, "attention writes where a transpose would copy its result") {
  write_through_transposes(plan(), limits);
  REQUIRE(kinds() == "attention");
  CHECK(plan().phases[0].kernels[0].outputs[0] == strided_view(joined, {30, 5, 10, 0, 0, 1}));
}

TEST_CASE_FIXTURE(JoinedHeads, "the transpose stays if another kernel reads the heads, or the back end declines") {
  SUBCASE("another reader") { map(result("z", heads.shape()), Opcode::kExp, heads); }
  SUBCASE("declined") {
    limits.supports = [](const Kernel&) { return false; };
  }
  const std::string before = listing();
  write_through_transposes(plan(), limits);
  CHECK(listing() == before);
}

}  // namespace
}  // namespace lazuli::testing
