#include "lazuli/device/passes/add_commit_phase.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

TEST_CASE_FIXTURE(Kernels, "a map that computes only new state overwrites the old, if that is allowed") {
  const Operand w = external("w", {6});
  const Operand next = map(result("next", {6}), Opcode::kSub, w, external("g", {6}));
  const std::vector<OperationList::Update> updates = {{w.tensor, next.tensor}};
  SUBCASE("in place") {
    add_commit_phase(plan(), updates, /*in_place=*/true);
    CHECK(listing() == R"(
phase 1
phase 2, the commit
  map [6]
    v0 = sub(w, g)
    w = v0
)");
  }
  SUBCASE("by a copy") {
    add_commit_phase(plan(), updates, /*in_place=*/false);
    check_text(listing(), {"next = v0\nphase 2, the commit\n  map [6]\n    w = next\n"});
  }
}

TEST_CASE_FIXTURE(Kernels, "a map that reads other changing state stays before the commit") {
  const Operand a = external("a", {6});
  const Operand b = external("b", {6});
  const Operand next_a = map(result("next_a", {6}), Opcode::kAdd, a, b);
  const Operand next_b = map(result("next_b", {6}), Opcode::kNeg, b);
  const std::vector<OperationList::Update> updates = {{a.tensor, next_a.tensor}, {b.tensor, next_b.tensor}};
  add_commit_phase(plan(), updates, /*in_place=*/true);
  CHECK(listing() == R"(
phase 1
  map [6]
    v0 = add(a, b)
    next_a = v0
phase 2, the commit
  map [6]
    v0 = neg(b)
    b = v0
  map [6]
    a = next_a
)");
}

}  // namespace
}  // namespace lazuli::testing
