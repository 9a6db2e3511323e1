#include "lazuli/device/passes/skip_absent_rows.h"

#include "lazuli/device/passes/compute_rows_on_demand.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

TEST_CASE_FIXTURE(Kernels, "an update skips absent rows only if it keeps exactly those as they are") {
  const Operand w = external("w", {kTestTableRows, 4});
  const Operand i = indices("i");
  Operand counted = i;
  Operand kept = w;
  double term = 1;
  bool skips = false;
  SUBCASE("as a lazy optimiser has it") { skips = true; }
  SUBCASE("other indices") { counted = indices("j"); }
  SUBCASE("no count") { term = 0; }
  SUBCASE("another value for absent rows") { kept = external("other", w.shape()); }

  const Operand terms = temporary("terms", {kBatch, 1});
  recorder.map(terms.shape(), {}, dense_view(terms), [&](auto /*loads*/) { return Scalar(term); });
  const Operand count = spmm_transposed(temporary("count", {kTestTableRows, 1}), counted, terms);
  const Operand gradient = spmm_transposed(temporary("g", w.shape()), i, external("dense", {kBatch, 4}));
  recorder.map(w.shape(), {dense_view(w), dense_view(gradient), broadcast_view(count, w.shape()), dense_view(kept)},
               dense_view(w), [](auto x) { return where(x[2], x[0] - x[1], x[3]); });
  plan().phases[0].commits = true;
  limits.computes_rows_on_demand = true;
  compute_rows_on_demand(plan(), limits);
  skip_absent_rows(plan());

  CHECK(count_of("in the rows that are present", listing()) == (skips ? 1 : 0));
  CHECK(count_of("where(", listing()) == (skips ? 0 : 1));
}

}  // namespace
}  // namespace lazuli::testing
