#include "lazuli/device/passes/fuse_epilogues.h"
#include "lazuli/device/passes/remove_dead_kernels.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

TEST_CASE_FIXTURE(Kernels, "a bias becomes the epilogue of a matmul") {
  const Operand sums = matmul(temporary("sums", {kBatch, 4}), external("x", {kBatch, 6}), external("w", {6, 4}));
  map(result("y", {kBatch, 4}), Opcode::kAdd, sums, external("b", {4}));
  fuse_epilogues(plan(), limits);
  remove_dead_kernels(plan());
  CHECK(listing() == R"(
  matmul [batch, 6, 4]
    v0 = matmul(x, w)
    v1 = add(v0, b)
    y = v1
)");
}

TEST_CASE_FIXTURE(Kernels, "a map that is not the first to read a matmul is no epilogue") {
  const Operand sums = matmul(temporary("sums", {kBatch, 4}), external("x", {kBatch, 6}), external("w", {6, 4}));
  sum(result("total", {4}), sums);
  map(result("y", {kBatch, 4}), Opcode::kExp, sums);
  fuse_epilogues(plan(), limits);
  CHECK(kinds() == "matmul reduce map");
}

TEST_CASE_FIXTURE(Kernels, "a convolution gets an epilogue only if the back end declares and accepts one") {
  const lz_convolution geometry = small_convolution(1);
  const ConvolutionTensors<Shape> shapes = convolution_shapes(geometry, kBatch);
  const Operand sums = temporary("sums", shapes.output);
  recording.record(make_convolution(ConvolutionRole::kOutput, geometry,
                                    {external("x", shapes.input), external("w", shapes.filter), sums}));
  map(result("y", shapes.output), Opcode::kAdd, sums, external("b", {16}));
  limits.kernels |= kConvolutionKernels;

  std::string expected = "convolution map";
  SUBCASE("both") { expected = "convolution"; }
  SUBCASE("not declared") { limits.layouts = ~LZ_BIT(LZ_CONVOLUTION_EPILOGUE); }
  SUBCASE("declined") {
    limits.supports = [](const Kernel& kernel) { return kernel.formula.size() == 1; };
  }
  fuse_epilogues(plan(), limits);
  remove_dead_kernels(plan());
  CHECK(kinds() == expected);
}

}  // namespace
}  // namespace lazuli::testing
