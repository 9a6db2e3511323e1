#include "lazuli/device/passes/form_tile_runs.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

/// The runs of a map, a matmul with square weights, and another map.
std::string runs_around_matmul(int64_t width) {
  Kernels kernels;
  const Shape rows = {kBatch, width};
  const Operand grown = kernels.map(kernels.temporary("a", rows), Opcode::kExp, kernels.external("x", rows));
  const Operand sums = kernels.matmul(kernels.temporary("b", rows), grown, kernels.external("w", {width, width}));
  kernels.map(kernels.result("y", rows), Opcode::kNeg, sums);

  kernels.plan().phases[0].tiled = true;
  form_tile_runs(kernels.plan());
  return describe_schedule(kernels.plan());
}

TEST_CASE("a kernel with large weights takes the whole tile, and one with small weights does not") {
  CHECK(runs_around_matmul(256) ==
        "phase 1, kernels 1 to 1: a part of the tile at a time\n"
        "phase 1, kernels 2 to 2: the whole tile at once\n"
        "phase 1, kernels 3 to 3: a part of the tile at a time\n");
  CHECK(runs_around_matmul(64) == "phase 1, kernels 1 to 3: a part of the tile at a time\n");
}

TEST_CASE_FIXTURE(Kernels, "a fill waits for the run that uses it") {
  const Shape rows = {kBatch, 256};
  const Operand zeros = temporary("zeros", rows);
  recorder.map(rows, {}, dense_view(zeros), [](auto) { return Scalar(0); });
  map(result("y", rows), Opcode::kAdd, zeros,
      matmul(temporary("a", rows), external("x", rows), external("w", {256, 256})));

  plan().phases[0].tiled = true;
  form_tile_runs(plan());
  CHECK(kinds() == "matmul map map");
}

}  // namespace
}  // namespace lazuli::testing
