#include "lazuli/compiler/passes/multiply_quantized.h"
#include "lazuli/compiler/segment.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

CompileMode mode_of_cpu() { return compile_mode(on_cpu().device, {}); }

/// The listing for a product of two quantised matrices, whose right one has scales of this shape.
std::string product_with_scales(const Shape& shape) {
  Graph graph;
  const TensorRef zero = graph.constant(128, DType::kU8);
  const TensorRef a = dequantize(quantize(graph.input("x", {kBatch, 2}), 0.01, zero), graph.constant(0.01), zero);
  const TensorRef steps = graph.parameter("q", array_of(DType::kI8, {2, 2}, {100, -3, 7, -128}));
  graph.add_output("y", matmul(a, dequantize(steps, graph.parameter("scales", floats(shape, {0.5, 0.25})), 0)));
  check_as_unoptimized(graph, {{"x", random_floats({3, 2}, 1)}});
  return after({multiply_quantized}, graph, mode_of_cpu());
}

TEST_CASE("a product runs in integers, unless a scale varies along its depth") {
  CHECK(count_of("integer_matmul", product_with_scales({2})) == 1);
  CHECK(count_of("integer_matmul", product_with_scales({2, 1})) == 0);
}

TEST_CASE("blocks are read as they are stored, unless a gradient is taken") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 32});
  const TensorRef weights =
      dequantize_blocks(graph.parameter("q", {4, 32}, {}, DType::kI8), graph.parameter("scales", {4, 1}));
  graph.add_output("y", matmul(x, transpose(weights, {1, 0})));
  check_text(after({multiply_quantized}, graph, mode_of_cpu()), {"BlockScaledMatmul"});
  CHECK_FALSE(changes(multiply_quantized, graph));
  graph.add_output("slope", gradient(graph.find("y"), x));
  CHECK_FALSE(changes(multiply_quantized, graph, {}, mode_of_cpu()));
}

}  // namespace
}  // namespace lazuli::testing
