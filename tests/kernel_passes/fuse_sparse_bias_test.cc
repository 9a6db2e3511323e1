#include "lazuli/device/passes/fuse_sparse_bias.h"

#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

struct BiasedSums : Kernels {
  BiasedSums() { limits.adds_bias_to_spmm = true; }

  Operand sums = spmm(temporary("sums", {kBatch, 4}), indices("i"), external("w", {kTestTableRows, 4}));
};

TEST_CASE_FIXTURE(BiasedSums, "the last SpMM of a sum takes the bias") {
  Operand more = sums;
  more.accumulate = true;
  spmm(more, indices("j"), external("v", {kTestTableRows, 4}));
  map(result("y", {kBatch, 4}), Opcode::kAdd, external("b", {4}), sums);
  fuse_sparse_bias(plan(), limits);
  CHECK(listing() == R"(
  spmm [batch, 8, 4]
    y = spmm(i, w)
  spmm [batch, 8, 4]
    y += spmm(j, v, b)
)");
}

TEST_CASE_FIXTURE(BiasedSums,
                  "an SpMM takes no bias that is not one, or that is not ready, or if its sums are needed") {
  Operand bias = external("b", {4});
  Opcode opcode = Opcode::kAdd;
  SUBCASE("a product") { opcode = Opcode::kMul; }
  SUBCASE("one for each sample") { bias = external("own", {kBatch, 4}); }
  SUBCASE("computed later") { bias = map(temporary("late", {4}), Opcode::kExp, bias); }
  SUBCASE("read elsewhere") { map(result("z", {kBatch, 4}), Opcode::kExp, sums); }
  SUBCASE("not declared") { limits.adds_bias_to_spmm = false; }
  map(result("y", {kBatch, 4}), opcode, sums, bias);
  const std::string before = listing();
  fuse_sparse_bias(plan(), limits);
  CHECK(listing() == before);
}

TEST_CASE_FIXTURE(Kernels, "a column with a value for each sample is no bias, although it is as wide as the sums") {
  limits.adds_bias_to_spmm = true;
  const Operand sums = spmm(temporary("sums", {kBatch, 1}), indices("i"), external("w", {kTestTableRows, 1}));
  map(result("y", {kBatch, 1}), Opcode::kAdd, external("own", {kBatch, 1}), sums);
  fuse_sparse_bias(plan(), limits);
  CHECK(kinds() == "spmm map");
}

}  // namespace
}  // namespace lazuli::testing
