#include "lazuli/compiler/passes/decompose_attention.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("attention is two matmuls around a softmax") {
  Graph graph;
  const TensorRef x = graph.input("x", {5, 4});
  graph.add_output("y", attention(x, x, graph.input("v", {5, 2})));
  const std::string listing = after({decompose_attention}, graph);
  CHECK(count_of("= Attention", listing) == 0);
  check_text(listing, {"= Constant(0.5, f32[])\n", "%6 = Softmax(axis=-1) %5\ny = Matmul %6, v\n"});
}

TEST_CASE("causal attention leaves out the keys that come after its last query") {
  Graph graph;
  const TensorRef q = graph.input("x", {kBatch, 3, 4});
  const TensorRef k = graph.parameter("k", {9, 4}, Init::uniform(1));
  const TensorRef mask = graph.parameter("mask", {9}, Init::uniform(1));
  graph.add_output("y", attention(q, k, k * 2, mask, {.causal = true}));
  graph.set_loss(square(graph.find("y")));
  CHECK(count_of("= Slice", after({decompose_attention}, graph)) == 3);
  check_as_unoptimized(graph, {{"x", random_floats({2, 3, 4}, 1)}});
}

/// Attention with a mask, and the operations that a device with attention kernels runs for one of its derivatives.
struct MaskedAttention {
  std::string operations_for(const TensorRef& output, bool optimize = true) {
    const CompileMode mode = {.optimize = optimize, .limits = limits};
    return must(compile_graph({graph, {GraphData::node_of(output)}}, 1, mode)).operations.to_string();
  }

  bool is_decomposed_for(const TensorRef& output) { return count_of("Softmax(", operations_for(output)) > 0; }

  Limits limits = {.kernels = kBasicKernels | kAttentionKernels};
  Graph graph;
  TensorRef q = graph.input("q", {kBatch, 5, 4});
  TensorRef k = graph.parameter("k", {6, 4});
  TensorRef v = graph.parameter("v", {6, 2});
  TensorRef mask = graph.parameter("mask", {5, 6});
  TensorRef y = square(attention(q, k, v, mask));
};

TEST_CASE_FIXTURE(MaskedAttention, "attention stays whole for its value and its first derivatives by q, k and v") {
  check_text(operations_for(y), {"= Attention "});

  const TensorRef all = sum(gradient(y, q), {0, 1, 2}) + sum(gradient(y, k), {0, 1}) + sum(gradient(y, v), {0, 1});
  CHECK_FALSE(is_decomposed_for(all));
  for (const bool optimize : {true, false}) CHECK(count_of("AttentionBackward", operations_for(all, optimize)) == 1);
}

TEST_CASE_FIXTURE(MaskedAttention, "attention is decomposed for a second derivative, or one by the mask") {
  CHECK(is_decomposed_for(gradient(square(gradient(y, q)), k)));
  CHECK(is_decomposed_for(gradient(y, mask)));
}

TEST_CASE_FIXTURE(MaskedAttention, "attention is decomposed if the device lacks or declines a kernel that it needs") {
  limits.kernels = kBasicKernels | LZ_BIT(LZ_ATTENTION);
  CHECK_FALSE(is_decomposed_for(y));
  CHECK(is_decomposed_for(gradient(y, q)));

  limits.supports = [](const Kernel& kernel) { return kernel.attention->has_mask == 0; };
  CHECK(is_decomposed_for(y));
  CHECK_FALSE(is_decomposed_for(attention(q, k, v)));
}

}  // namespace
}  // namespace lazuli::testing
