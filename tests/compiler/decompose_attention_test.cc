#include "lazuli/compiler/passes/decompose_attention.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("attention is two matmuls around a softmax") {
  Graph graph;
  const TensorRef x = graph.input("x", {5, 4});
  graph.add_output("y", attention(x, x, graph.input("v", {5, 2})));
  const std::string listing = after({decompose_attention}, graph, with_tiles());
  CHECK(count_of("= Attention", listing) == 0);
  check_text(listing, {"= Constant(0.5, f32[])\n", "%6 = Softmax(axis=-1) %5\ny = Matmul %6, v\n"});
}

Graph attention_of(int64_t queries, int64_t keys, bool causal, const std::optional<Shape>& mask = std::nullopt) {
  Graph graph;
  const TensorRef q = graph.input("x", {kBatch, 1, 1, 3}) * graph.parameter("q", {2, queries, 3}, Init::uniform(2));
  const TensorRef k = graph.parameter("k", {2, keys, 3}, Init::uniform(2));
  const TensorRef v = graph.parameter("v", {keys, 5}, Init::uniform(1));
  const TensorRef added = graph.parameter("mask", mask.value_or(Shape()), Init::uniform(1));
  const AttentionOptions options = {.causal = causal};
  graph.add_output("y",
                   mask ? attention(q, k, v, where(added < -0.5, -kInf, added), options) : attention(q, k, v, options));
  return graph;
}

int count_blocks(const Graph& graph) { return count_of("= Softmax", on_cpu().compile(graph).list_operations()); }

TEST_CASE("long attention takes its queries in blocks, to the same values and gradients") {
  for (Graph graph : {attention_of(130, 130, true), attention_of(150, 70, true, Shape{70}),
                      attention_of(129, 200, true, Shape{129, 200}), attention_of(190, 400, false, Shape{2, 190, 1})}) {
    CHECK(count_blocks(graph) == 3);
    graph.set_loss(sum(square(graph.find("y")), {1, 2, 3}));
    check_as_unoptimized(graph, {{"x", random_floats({3, 1, 1, 3}, 1)}});
  }
}

TEST_CASE("attention stays whole if it is short, or on a device without tiles") {
  CHECK(count_blocks(attention_of(127, 127, true)) == 1);
  CHECK(count_blocks(attention_of(256, 256, false)) == 1);
  CHECK(count_of("= Softmax", after({decompose_attention}, attention_of(130, 130, true))) == 1);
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
