// Whole networks against the reference, at batch sizes where tiles, shares and blocks come out uneven.
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

void check_against_reference(const Graph& graph, const std::function<Arrays(int64_t batch)>& data_for) {
  const auto evaluator = [&](const Setup& setup) {
    return must(Evaluator::create(graph, must(Parameters::create(graph, setup.device)),
                                  {.gradients = true, .optimize = setup.optimize}));
  };
  Evaluator tested = evaluator(on_any());
  Evaluator trusted = evaluator({on_reference().device, /*optimize=*/false});
  for (const int64_t batch : {5, 1, 0, 37}) {
    CAPTURE(batch);
    check_arrays(must(tested.run(data_for(batch))), must(trusted.run(data_for(batch))), 2e-5);
  }
}

TEST_CASE("a convolutional net") {
  Graph graph;
  const TensorRef stem = conv2d("stem", graph.input("x", {kBatch, 3, 9, 8}), 43, 3, {.padding = 1});
  const TensorRef x = tanh(conv2d("wide", stem, 43, 3, {.padding = 1, .groups = 43}));
  const TensorRef down =
      conv2d("down", max_pool2d(x, 3, {.stride = 2, .padding = 1}), 6, 3, {.stride = 2, .padding = 1});
  const TensorRef up =
      conv_transpose2d("up", conv2d("depthwise", down, 6, 2, {.groups = 6}), 4, 3, {.stride = 2, .groups = 2});
  graph.add_output("y", concat({dropout(up), resize(down, {5, 3}, ResizeMode::kBilinear)}, 1));
  graph.set_loss(square(global_avg_pool(graph.find("y")) - 1));
  check_against_reference(graph, [](int64_t batch) { return Arrays{{"x", random_floats({batch, 3, 9, 8}, batch)}}; });
}

TEST_CASE("a transformer") {
  Graph graph;
  const TensorRef tokens = graph.input("tokens", {kBatch, 9}, DType::kI32);
  TensorRef x = embedding("symbols", tokens, 11, 12);
  const TensorRef padding = where(reshape(tokens, {kBatch, 1, 1, 9}) < 0, -kInf, 0);
  x = x + self_attention("attention", layer_norm("norm", x), 3, padding, {.causal = true});
  graph.add_output("y", affine("out", rms_norm("last", x), 11));
  graph.set_loss(mean(softmax_cross_entropy(graph.find("y"), tokens), {1}));
  check_against_reference(graph,
                          [](int64_t batch) { return Arrays{{"tokens", random_indices({batch, 9}, batch, 11)}}; });
}

TEST_CASE("with fewer samples than threads, the threads divide each kernel") {
  Graph graph;
  const TensorRef tokens = graph.input("tokens", {kBatch, 144}, DType::kI32);
  TensorRef x = embedding("symbols", tokens, 11, 40);
  x = x + self_attention("attention", layer_norm("norm", x), 2, AttentionOptions{.causal = true});
  x = max_pool2d(tanh(conv2d("conv", reshape(x, {kBatch, 10, 24, 24}), 20, 3, {.padding = 1})), 3, {.stride = 2});
  graph.add_output("y", affine("out", reshape(x, {kBatch, x.shape().elements()}), 70));
  graph.set_loss(mean(square(graph.find("y")), {1}));
  const Setup many = {must(open_device("cpu", {.threads = 7}))};
  for (const int64_t batch : {1, 2}) {
    const Arrays data = {{"tokens", random_indices({batch, 144}, batch, 11)}};
    const Arrays found = must(many.evaluate(graph, data));
    CHECK(same_bits(found, must(many.evaluate(graph, data))));
    check_arrays(found, must(on_reference().evaluate(graph, data)), 2e-5);
  }
}

TEST_CASE("the threads divide each kernel for the samples that are left over") {
  Graph graph;
  const TensorRef tokens = graph.input("tokens", {kBatch, 100}, DType::kI32);
  const TensorRef x = embedding("symbols", tokens, 11, 40);
  graph.add_output("y", affine("out", x + self_attention("attention", layer_norm("norm", x), 2), 70));
  graph.set_loss(mean(square(graph.find("y")), {1, 2}));
  for (const int64_t batch : {3, 9}) {
    Arrays data = {{"tokens", random_indices({batch, 100}, batch, 11)}};
    check_arrays(must(on_cpu().evaluate(graph, data)), must(on_reference().evaluate(graph, data)), 2e-5);

    data.at("tokens").set(batch * 100 - 1, 11);
    check_error(on_cpu().evaluate(graph, data), {"row " + std::to_string(batch - 1)});
  }
}

TEST_CASE("a matmul that is large enough for a BLAS to change its method, in the middle of the arena") {
  constexpr int64_t kSize = 1024;
  Graph graph;
  const TensorRef x = graph.input("x", {kSize, kSize});
  graph.add_output("before", -x);
  graph.add_output("y", max(abs(matmul(transpose(x + 1, {1, 0}), x + 2) - 6 * kSize), {0, 1}));
  check_values(must(on_any().evaluate(graph, {{"x", filled({kSize, kSize}, 1)}})).at("y"), {0});
}

}  // namespace
}  // namespace lazuli::testing
