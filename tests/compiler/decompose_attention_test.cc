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

}  // namespace
}  // namespace lazuli::testing
