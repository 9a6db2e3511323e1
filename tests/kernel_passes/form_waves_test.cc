#include "lazuli/device/passes/waves/form_waves.h"

#include "lazuli/device/passes/plan_memory.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

struct Waves : Kernels {
  Waves() {
    limits.runs_waves = true;
    limits.max_chain_bytes = 1024;
  }

  Operand x = external("x", {kBatch, 90});
  Operand w = external("w", {90, 90});
};

TEST_CASE_FIXTURE(Waves, "independent kernels share a wave, and light ones that pass samples on form a chain") {
  const Operand product = matmul(temporary("product", {kBatch, 90}), x, w);
  const Operand inner = map(temporary("inner", {kBatch, 90}), Opcode::kExp, product);
  matmul(result("z", {kBatch, 90}), x, w);
  const Operand total = sum(temporary("total", {90}), inner);
  map(result("y", {90}), Opcode::kNeg, total);
  form_waves(plan(), limits);
  CHECK(kinds() == "matmul matmul | map reduce | map");
  CHECK(plan().phases[1].tiled);

  plan_memory(plan(), /*reuse=*/true, limits.max_chain_bytes);
  CHECK(region_of(inner) == Region::kTile);
  plan_memory(plan(), /*reuse=*/true, /*max_tile_bytes=*/64);
  CHECK(region_of(inner) == Region::kPerSample);
}

TEST_CASE_FIXTURE(Waves, "the kernels of one wave share no memory") {
  const Operand first = matmul(temporary("first", {kBatch, 90}), x, w);
  matmul(result("y", {kBatch, 90}), first, w);
  const Operand second = matmul(temporary("second", {kBatch, 90}), x, w);
  matmul(result("z", {kBatch, 90}), second, w);
  form_waves(plan(), limits);
  plan_memory(plan(), /*reuse=*/true);
  CHECK(kinds() == "matmul matmul | matmul matmul");
  CHECK(plan().bytes_per_sample == 4 * 384);
}

TEST_CASE_FIXTURE(Waves, "no chain reads a sum over the batch of its own, or takes a large sample whole") {
  SUBCASE("a sum") { map(result("y", {kBatch, 90}), Opcode::kSub, x, sum(temporary("total", {90}), x)); }
  SUBCASE("a large sample") {
    map(result("y", {kBatch, 5000}), Opcode::kExp,
        map(temporary("inner", {kBatch, 5000}), Opcode::kNeg, external("long", {kBatch, 5000})));
  }
  form_waves(plan(), limits);
  REQUIRE(plan().phases.size() == 2);
  CHECK(plan().phases[0].wave < plan().phases[1].wave);
}

}  // namespace
}  // namespace lazuli::testing
