#include "lazuli/device/passes/schedule_phases.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

struct Centering : Kernels {
  Centering() {
    const Operand x = external("x", {kBatch, 6});
    map(result("y", {kBatch, 6}), Opcode::kSub, x, sum(temporary("total", {6}), x));
    map(result("z", {kBatch, 6}), Opcode::kExp, x);
  }
};

TEST_CASE_FIXTURE(Centering, "the reader of a sum over the batch starts a new phase, and other kernels do not wait") {
  schedule_phases(plan(), {.tiles = true, .private_sum_bytes = 24});
  CHECK(listing() == R"(
phase 1, in tiles of samples
  reduce [batch, 6]
    total = sum(x)
  map [batch, 6]
    v0 = exp(x)
    z = v0
phase 2, in tiles of samples
  map [batch, 6]
    v0 = sub(x, total)
    y = v0
)");
}

TEST_CASE_FIXTURE(Centering, "a sum that is too large for each worker to have a copy stays out of the tiles") {
  schedule_phases(plan(), {.tiles = true, .private_sum_bytes = 23});
  CHECK(kinds() == "reduce | map map");
  CHECK_FALSE(plan().phases[0].tiled);
}

TEST_CASE_FIXTURE(Centering, "a back end without tiles keeps one phase") {
  schedule_phases(plan(), limits);
  CHECK(kinds() == "reduce map map");
}

TEST_CASE_FIXTURE(Centering, "without optimisation each kernel has a phase of its own") {
  isolate_kernels(plan(), limits);
  CHECK(kinds() == "reduce | map | map");
}

TEST_CASE_FIXTURE(Kernels, "an SpMM with a large table takes the whole batch, unless the table is steady") {
  const Operand table = external("w", {kTestTableRows, 4});
  spmm(result("y", {kBatch, 4}), indices("i"), table);
  limits.tiles = true;
  limits.tiled_table_bytes = table.type.bytes() - 1;
  bool is_tiled = true;
  SUBCASE("large") { is_tiled = false; }
  SUBCASE("small") { ++limits.tiled_table_bytes; }
  SUBCASE("steady") { plan().tensors[table.tensor].is_steady = true; }
  schedule_phases(plan(), limits);
  CHECK(plan().phases[0].tiled == is_tiled);
}

}  // namespace
}  // namespace lazuli::testing
