#include "lazuli/device/passes/compute_rows_on_demand.h"

#include "lazuli/device/passes/merge_axes.h"
#include "lazuli/device/passes/plan_memory.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

struct TableKernels : Kernels {
  TableKernels() { limits.computes_rows_on_demand = true; }

  void run_pass() {
    merge_axes(plan());
    compute_rows_on_demand(plan(), limits);
  }

  const Shape table_shape = {kTestTableRows, 4};
  Operand w = external("w", table_shape);
  Operand i = indices("i");
};

TEST_CASE_FIXTURE(TableKernels, "a gradient is computed on demand, and its dense rows live until its last reader") {
  const Operand dense = map(temporary("dense", {kBatch, 4}), Opcode::kExp, external("x", {kBatch, 4}));
  const Operand gradient = spmm_transposed(temporary("g", table_shape), i, dense);
  const Operand between = map(result("y", {kBatch, 4}), Opcode::kNeg, external("z", {kBatch, 4}));
  map(result("next", table_shape), Opcode::kSub, w, gradient);
  run_pass();
  plan_memory(plan(), /*reuse=*/true);

  CHECK(region_of(gradient) == Region::kOnDemand);
  check_text(listing(), {"map [1, 100, 4]"});
  CHECK(plan().placements[dense.tensor].offset != plan().placements[between.tensor].offset);
}

TEST_CASE_FIXTURE(TableKernels, "a gradient is stored if a reader needs more than a block of rows at a time") {
  const Operand gradient = spmm_transposed(temporary("g", table_shape), i, external("dense", {kBatch, 4}));
  SUBCASE("the sums of its columns") { sum(result("y", {4}), gradient); }
  SUBCASE("a matmul") { matmul(result("y", {2, 4}), external("x", {2, kTestTableRows}), gradient); }
  SUBCASE("a transpose") {
    recorder.copy({4, kTestTableRows}, strided_view(gradient, {1, 4}), dense_view(result("y", {4, kTestTableRows})));
  }
  run_pass();
  CHECK(region_of(gradient) == Region::kNone);
}

TEST_CASE_FIXTURE(TableKernels, "a table is computed on demand if only SpMMs read it") {
  const Operand table = map(temporary("table", table_shape), Opcode::kAdd, w, external("shift", {4}));
  spmm(result("y", {kBatch, 4}), i, table);
  Region expected = Region::kNone;
  SUBCASE("only SpMMs") { expected = Region::kOnDemand; }
  SUBCASE("a sum too") { sum(result("total", {4}), table); }
  SUBCASE("in tiles") { plan().phases[0].tiled = true; }
  run_pass();
  CHECK(region_of(table) == expected);
}

}  // namespace
}  // namespace lazuli::testing
