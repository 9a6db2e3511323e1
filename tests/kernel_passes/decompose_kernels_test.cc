#include "lazuli/device/passes/decomposition/decompose_kernels.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

TEST_CASE_FIXTURE(Kernels, "a matmul takes the form that the back end declares") {
  matmul(result("y", {kBatch, 4}), external("x", {kBatch, 6}), external("w", {6, 4}));
  SUBCASE("strided") {
    const std::string before = listing();
    decompose_kernels(plan(), limits);
    CHECK(listing() == before);
    CHECK_FALSE(plan().phases[0].kernels[0].gemm.has_value());
  }
  SUBCASE("that of a BLAS") {
    decompose_kernels(plan(), {.layouts = 0});
    REQUIRE(kinds() == "matmul");
    const lz_gemm gemm = plan().phases[0].kernels[0].gemm.value_or(lz_gemm());
    CHECK(Sizes{gemm.a_leading, gemm.b_leading, gemm.c_leading} == Sizes{6, 4, 4});
    CHECK(gemm.a_transposed + gemm.b_transposed == 0);
  }
  SUBCASE("none") {
    decompose_kernels(plan(), {.kernels = LZ_REQUIRED_KERNELS});
    CHECK(listing() == R"(
  reduce [batch, 6, 4]
    v0 = mul(x, w)
    y = sum(v0)
)");
  }
}

TEST_CASE_FIXTURE(Kernels, "a BLAS gets a copy of windows that overlap") {
  recorder.matmul({kBatch, 6, 3, 5}, strided_view(external("x", {kBatch, 8}), {8, 1, 1, 0}),
                  strided_view(external("w", {3, 5}), {0, 0, 5, 1}),
                  strided_view(result("y", {kBatch, 6, 5}), {30, 5, 0, 1}));
  decompose_kernels(plan(), {.layouts = 0});
  CHECK(kinds() == "map matmul");
}

TEST_CASE_FIXTURE(Kernels, "sparse kernels become gathers and scatters only where they are missing") {
  const Operand indices = recorder.temporary({DType::kI32, {kBatch, 2}});
  const View index = strided_view(indices, {2, 1, 0});
  const View table = strided_view(external("table", {9, 4}), {0, 0, 1});
  const View rows = strided_view(result("rows", {kBatch, 4}), {4, 0, 1});
  recording.indexed(make_kernel(KernelKind::kSpmm, {kBatch, 2, 4}, {index, table}, {rows}), indices, 9, 4);
  recording.indexed(make_kernel(KernelKind::kSpmmTransposed, {kBatch, 2, 4}, {index, rows}, {table}), indices, 9, 4);

  decompose_kernels(plan(), limits);
  CHECK(kinds() == "check_indices spmm spmm_transposed");
  decompose_kernels(plan(), {.kernels = LZ_REQUIRED_KERNELS});
  CHECK(kinds() == "check_indices gather reduce map scatter");
}

}  // namespace
}  // namespace lazuli::testing
