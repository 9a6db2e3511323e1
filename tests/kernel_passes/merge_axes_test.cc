#include "lazuli/device/passes/merge_axes.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

TEST_CASE_FIXTURE(Kernels, "axes merge where every view walks them as one") {
  const Operand x = external("x", {kBatch, 3, 4});
  map(result("dense", x.shape()), Opcode::kExp, x);
  map(result("biased", x.shape()), Opcode::kAdd, x, external("b", {4}));
  merge_axes(plan());
  CHECK(title_of(plan().phases[0].kernels[0]) == "map [batch*12]");
  CHECK(title_of(plan().phases[0].kernels[1]) == "map [batch*3, 4]");
}

TEST_CASE_FIXTURE(Kernels, "a row does not merge with the axis before it") {
  const Operand x = external("x", {kBatch, 3, 4});
  const auto centred = [](auto loads) { return loads[0] - row_sum(loads[0]); };
  recorder.map(x.shape(), {dense_view(x)}, dense_view(result("y", x.shape())), centred, /*row_axis=*/2);
  merge_axes(plan());
  CHECK(title_of(plan().phases[0].kernels[0]) == "row [batch*3, 4]");
}

TEST_CASE_FIXTURE(Kernels, "a convolution keeps all its axes") {
  const lz_convolution geometry = small_convolution(0);
  const ConvolutionTensors<Shape> shapes = convolution_shapes(geometry, kBatch);
  recording.record(
      make_convolution(ConvolutionRole::kOutput, geometry,
                       {external("x", shapes.input), external("w", shapes.filter), result("y", shapes.output)}));
  merge_axes(plan());
  CHECK(title_of(plan().phases[0].kernels[0]) == "convolution [batch, 6, 3, 1, 4, 16]");
}

}  // namespace
}  // namespace lazuli::testing
