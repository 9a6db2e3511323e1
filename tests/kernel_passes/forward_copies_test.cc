#include "lazuli/device/passes/forward_copies.h"
#include "lazuli/tests/kernel_passes/kernels.h"

namespace lazuli::testing {
namespace {

TEST_CASE_FIXTURE(Kernels, "the reader of a slice reads its source") {
  const Operand part = temporary("part", {kBatch, 3});
  recorder.copy(part.shape(), strided_view(external("x", {kBatch, 6}), {6, 1}, 2), dense_view(part));
  map(result("y", {kBatch, 3}), Opcode::kExp, part);
  forward_copies(plan(), limits);
  CHECK(listing() == R"(
  map [batch, 3]
    part = x@2
  map [batch, 3]
    v0 = exp(x@2)
    y = v0
)");
  CHECK(plan().phases[0].kernels[1].inputs[0].strides == Sizes{6, 1});
}

TEST_CASE_FIXTURE(Kernels, "a reader that walks across the axes of a transpose keeps the copy") {
  const Operand turned = temporary("turned", {3, 2});
  recorder.copy({3, 2}, strided_view(external("x", {2, 3}), {1, 3}), dense_view(turned));
  recorder.map({6}, {strided_view(turned, {1})}, dense_view(result("y", {6})), [](auto x) { return exp(x[0]); });
  forward_copies(plan(), limits);
  check_text(listing(), {"exp(turned)"});
}

TEST_CASE_FIXTURE(Kernels, "the reader of a constant holds it") {
  const Operand twos = temporary("twos", {4});
  recorder.map({4}, {}, dense_view(twos), [](auto) { return Scalar(2); });
  map(result("y", {4}), Opcode::kAdd, external("x", {4}), twos);
  forward_copies(plan(), limits);
  check_text(listing(), {"add(x, 2)"});
}

TEST_CASE("a convolution reads through a transpose only without padding, and if the back end agrees") {
  const auto reads_source = [](int64_t padding, bool agrees) {
    Kernels kernels;
    const lz_convolution geometry = small_convolution(padding);
    const ConvolutionTensors<Shape> shapes = convolution_shapes(geometry, kBatch);
    const Operand source = kernels.external("x", {kBatch, 4, 8});
    const Operand turned = kernels.temporary("turned", shapes.input);
    kernels.recorder.copy(shapes.input, strided_view(source, {32, 1, 8}), dense_view(turned));
    kernels.recording.record(
        make_convolution(ConvolutionRole::kOutput, geometry,
                         {turned, kernels.external("w", shapes.filter), kernels.result("y", shapes.output)}));

    forward_copies(kernels.plan(), {.kernels = kConvolutionKernels, .supports = [=](const Kernel&) { return agrees; }});
    return kernels.plan().phases[0].kernels[1].inputs[0].tensor == source.tensor;
  };
  CHECK(reads_source(0, true));
  CHECK_FALSE(reads_source(0, false));
  CHECK_FALSE(reads_source(1, true));
}

TEST_CASE_FIXTURE(Kernels, "a transpose that a check needs anyway is read in place of its source") {
  const Operand turned = temporary("turned", {3, 2});
  recorder.copy(turned.shape(), strided_view(external("x", {2, 3}), {1, 3}), dense_view(turned));
  recorder.check_finite(turned, "it");
  map(result("y", {3, 2}), Opcode::kExp, turned);
  forward_copies(plan(), limits);
  check_text(listing(), {"exp(turned)"});
}

}  // namespace
}  // namespace lazuli::testing
