// Each rewrite of a layer where it has to fire, and where it must not.
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

void check_as_without_rewrites(const Graph& graph, const Arrays& data) {
  const Arrays found = must(on_cpu().evaluate(graph, data));
  for (const auto& [name, values] : must(Setup{on_reference().device, false}.evaluate(graph, data)))
    check_values(found.at(name), values_of(values), 2e-5);
}

using Activation = TensorRef (*)(const TensorRef&);

/// Whether the activation follows the pool. Many of its results are ties.
bool activates_late(Activation activation, bool takes_maxima = true, bool shows_activated = false) {
  Graph graph;
  const TensorRef activated = activation(conv2d("conv", graph.input("x", {kBatch, 2, 9, 8}), 5, 3));
  if (shows_activated) graph.add_output("activated", activated);
  const PoolOptions options = {.stride = 2, .padding = 1};
  graph.add_output("y", takes_maxima ? max_pool2d(activated, 3, options) : avg_pool2d(activated, 3, options));
  const std::string operations = on_cpu().compile(graph).list_operations();
  graph.set_loss(sum(graph.find("y"), {1, 2, 3}));
  check_as_without_rewrites(graph, {{"x", random_floats({3, 2, 9, 8}, 1, -4, 4)}});
  return operations.find("= Unary") > operations.find("= Reduce");
}

TEST_CASE("a clamping activation moves behind a max pool, unless its result is needed") {
  const Activation rectify = [](const TensorRef& x) { return relu(x); };
  CHECK(activates_late(rectify));
  CHECK(activates_late([](const TensorRef& x) { return crelu(x); }));
  CHECK(activates_late([](const TensorRef& x) { return clamp(x, -0.5, 0.25); }));
  CHECK_FALSE(activates_late([](const TensorRef& x) { return gelu(x); }));
  CHECK_FALSE(activates_late(rectify, /*takes_maxima=*/false));
  CHECK_FALSE(activates_late(rectify, /*takes_maxima=*/true, /*shows_activated=*/true));
}

/// Whether `normalize` becomes one row kernel.
bool is_recognized(TensorRef (*normalize)(const TensorRef& x)) {
  Graph graph;
  graph.add_output("y", normalize(graph.input("x", {kBatch, 3, 3}) + graph.parameter("w", {3, 3}, Init::uniform(1))));
  const std::string operations = on_cpu().compile(graph).list_operations();
  graph.set_loss(exp(graph.find("y")));
  check_as_without_rewrites(graph, {{"x", random_floats({2, 3, 3}, 1)}});
  return count_of("= Normalize", operations) == 1;
}

TensorRef row_mean(const TensorRef& x) { return mean(x, {-1}, /*keepdims=*/true); }

TEST_CASE("a normalisation of rows is recognised where it is written out, and nothing else is") {
  CHECK(is_recognized([](const TensorRef& x) {
    const TensorRef centered = x - row_mean(x);
    return centered / sqrt(row_mean(pow(centered, 2)) + 0.01);
  }));
  CHECK(is_recognized([](const TensorRef& x) { return 1 / sqrt(0.5 + row_mean(x * x)) * x; }));
  CHECK(is_recognized([](const TensorRef& x) {
    const TensorRef off_center = x - row_mean(abs(x));
    return off_center / sqrt(row_mean(square(off_center)) + 0.01);
  }));
  CHECK_FALSE(is_recognized([](const TensorRef& x) { return (x - row_mean(x)) / sqrt(row_mean(square(x)) + 0.01); }));
  CHECK_FALSE(is_recognized([](const TensorRef& x) { return x / sqrt(mean(square(x), {1}, true) + 0.01); }));
  CHECK_FALSE(is_recognized([](const TensorRef& x) { return x * (2 / sqrt(row_mean(square(x)) + 0.5)); }));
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

int count_blocks(const Graph& graph, const Setup& setup = on_cpu()) {
  return count_of("= Softmax", setup.compile(graph).list_operations());
}

TEST_CASE("long attention takes its queries in blocks, to the same values and gradients") {
  for (Graph graph : {attention_of(130, 130, true), attention_of(150, 70, true, Shape{70}),
                      attention_of(129, 200, true, Shape{129, 200}), attention_of(190, 400, false, Shape{2, 190, 1})}) {
    CHECK(count_blocks(graph) == 3);
    graph.set_loss(sum(square(graph.find("y")), {1, 2, 3}));
    check_as_without_rewrites(graph, {{"x", random_floats({3, 1, 1, 3}, 1)}});
  }
}

Graph spelt_out_attention(int64_t queries, int64_t softmax_axis = -1, bool shows_weights = false) {
  Graph graph;
  const TensorRef q = graph.input("x", {kBatch, 1, 1, 3}) * graph.parameter("q", {2, queries, 3}, Init::uniform(2));
  const TensorRef scores = matmul(q, graph.parameter("k", {2, 3, 400}, Init::uniform(2))) / 2;
  const TensorRef spread = softmax(scores + graph.parameter("mask", {queries, 400}, Init::uniform(1)), softmax_axis);
  const TensorRef weights = dropout(where(not_equal(spread, spread), 0, spread));
  if (shows_weights) graph.add_output("weights", weights);
  graph.add_output("y", matmul(weights, graph.parameter("v", {400, 5}, Init::uniform(1))));
  return graph;
}

TEST_CASE("attention that is written out takes its queries in blocks too, unless its rows mix or are needed") {
  Graph graph = spelt_out_attention(190);
  CHECK(count_blocks(graph) == 3);
  graph.set_loss(sum(square(graph.find("y")), {1, 2, 3}));
  check_as_without_rewrites(graph, {{"x", random_floats({3, 1, 1, 3}, 1)}});
  CHECK(count_blocks(spelt_out_attention(4096)) == 32);
  CHECK(count_blocks(spelt_out_attention(130)) == 1);
  CHECK(count_blocks(spelt_out_attention(190, /*softmax_axis=*/-2)) == 1);
  CHECK(count_blocks(spelt_out_attention(190, -1, /*shows_weights=*/true)) == 1);
}

TEST_CASE("attention stays whole if it is short, or on a device without tiles") {
  CHECK(count_blocks(attention_of(127, 127, true)) == 1);
  CHECK(count_blocks(attention_of(256, 256, false)) == 1);
  CHECK(count_blocks(attention_of(130, 130, true), on_reference()) == 1);
}

}  // namespace
}  // namespace lazuli::testing
