#include "lazuli/device/passes/plan_memory.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

struct ChainOfThree : Kernels {
  /// Each tensor has 64 bytes, or that many for each sample.
  void record_chain(const Shape& shape) {
    const Operand first = map(temporary("a", shape), Opcode::kExp, external("x", shape));
    const Operand second = map(temporary("b", shape), Opcode::kExp, first);
    map(result("y", shape), Opcode::kExp, second);
  }

  Placement placement_of(const std::string& name) {
    const auto found = std::ranges::find(plan().tensors, name, &TensorInfo::name);
    return plan().placements.at(found - plan().tensors.begin());
  }
};

TEST_CASE_FIXTURE(ChainOfThree, "a tensor takes the memory of a dead one, but not of one that its kernel reads") {
  record_chain({16});
  plan_memory(plan(), /*reuse=*/true);
  CHECK(Sizes{placement_of("a").offset, placement_of("b").offset, placement_of("y").offset} == Sizes{0, 64, 0});
  CHECK(plan().fixed_bytes == 128);
  CHECK(placement_of("x").region == Region::kNone);
}

TEST_CASE_FIXTURE(ChainOfThree, "without reuse each tensor has memory of its own") {
  record_chain({kBatch, 16});
  plan_memory(plan(), /*reuse=*/false);
  CHECK(plan().bytes_per_sample == 192);
}

TEST_CASE_FIXTURE(ChainOfThree, "a temporary lives in the smallest region that all its uses see") {
  record_chain({kBatch, 16});
  plan().phases[0].tiled = true;
  plan().phases[0].runs = {{0, 2, true}, {2, 3, false}};
  plan_memory(plan(), /*reuse=*/true);
  CHECK(placement_of("a").region == Region::kTilePart);
  CHECK(placement_of("b").region == Region::kTile);
  CHECK(placement_of("y").region == Region::kPerSample);
}

}  // namespace
}  // namespace lazuli::testing
