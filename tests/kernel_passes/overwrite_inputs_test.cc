#include "lazuli/device/passes/overwrite_inputs.h"

#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

struct TiledMaps : Kernels {
  /// The tensor that the second kernel writes after the pass.
  std::string second_output() {
    plan().phases[0].tiled = true;
    overwrite_inputs(plan());
    return plan().tensors[plan().phases[0].kernels[1].outputs[0].tensor].name;
  }

  Operand a = map(temporary("a", {kBatch, 4}), Opcode::kExp, external("x", {kBatch, 4}));
};

TEST_CASE_FIXTURE(TiledMaps, "a chain of maps stays in one tensor, up to its result") {
  const Operand b = map(temporary("b", {kBatch, 4}), Opcode::kNeg, a);
  map(result("y", {kBatch, 4}), Opcode::kAbs, map(temporary("c", {kBatch, 4}), Opcode::kSqrt, b));
  CHECK(second_output() == "a");
  check_text(listing(), {"exp(x)", "neg(a)", "sqrt(a)", "abs(a)", "y = v0"});
}

TEST_CASE_FIXTURE(TiledMaps, "a chain from an earlier phase moves into the result") {
  map(result("y", {kBatch, 4}), Opcode::kAbs, map(temporary("b", {kBatch, 4}), Opcode::kNeg, a));
  plan().phases.push_back({.tiled = true, .kernels = {plan().phases[0].kernels.back()}});
  plan().phases[0].kernels.pop_back();
  CHECK(second_output() == "y");
  check_text(listing(), {"exp(x)", "neg(y)", "abs(y)"});
}

TEST_CASE_FIXTURE(TiledMaps, "an input is kept if a later kernel reads it, or if the map reads it out of order") {
  const Operand b = temporary("b", {kBatch, 4});
  SUBCASE("later") { map(result("y", {kBatch, 4}), Opcode::kAdd, a, map(b, Opcode::kNeg, a)); }
  SUBCASE("out of order") {
    recorder.map(b.shape(), {dense_view(a), strided_view(a, {4, 0})}, dense_view(b),
                 [](auto x) { return x[0] - x[1]; });
  }
  CHECK(second_output() == "b");
}

}  // namespace
}  // namespace lazuli::testing
