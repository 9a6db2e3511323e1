#include "lazuli/tests/ops/derivatives.h"

namespace lazuli::testing {
namespace {

TEST_CASE("gradients of further functions") {
  using Function = TensorRef (*)(const Arg&);
  const std::vector<std::pair<std::string, Function>> functions = {
      {"sin", sin}, {"cos", cos}, {"erf", erf}, {"gelu_tanh", gelu_tanh}};
  for (const auto& function : functions)
    check_derivatives(function.first, [&](Inputs& in) { return function.second(in({kBatch, 2})); });
  check_derivatives("leaky_relu", [](Inputs& in) { return leaky_relu(in({kBatch, 2}), 0.3); });
  check_derivatives("softplus", [](Inputs& in) { return softplus(in({kBatch, 2}), 2); });
  check_derivatives("pow", [](Inputs& in) { return pow(in({kBatch, 2}, false), in({2})); });
  check_derivatives("pow of a number", [](Inputs& in) { return pow(in({kBatch, 2}), 3) + pow(2, in({2})); });
  check_derivatives("where", [](Inputs& in) { return where(in({kBatch, 2}) > 0, in({2}), in({kBatch, 1})); });
  check_derivatives("cast", [](Inputs& in) { return cast(square(cast(in({kBatch, 2}), DType::kF64)), in.dtype); });
  check_derivatives("min", [](Inputs& in) { return min(in({kBatch, 3}), {0, 1}); });
  check_derivatives("split", [](Inputs& in) {
    const std::vector<TensorRef> parts = split(in({kBatch, 3}), {1, 2}, 1);
    return parts[0] * parts[1];
  });
  check_derivatives("logistic loss",
                    [](Inputs& in) { return binary_cross_entropy_with_logits(in({kBatch, 2}), in({2}, false)); });
}

TEST_CASE("gradients through indices") {
  const auto indices = [](Inputs& in, const Shape& shape) { return in.indices(shape, {0, 2, -1, 2, 1, 1}); };
  check_derivatives("gather", [&](Inputs& in) { return gather(in({kBatch, 3, 2}), indices(in, {kBatch, 2, 1}), 1); });
  check_derivatives("index_select", [&](Inputs& in) { return index_select(in({kBatch, 3, 2}), indices(in, {6}), -2); });
  check_derivatives("from a table", [&](Inputs& in) { return gather(in({3, 2}), indices(in, {kBatch, 2}), 0); });
  check_derivatives("embedding", [&](Inputs& in) { return embedding(indices(in, {kBatch, 2}), in({4, 2})); });
  check_derivatives("unbatched embedding", [&](Inputs& in) { return embedding(indices(in, {6}), in({4, 2})); });
  check_derivatives("nll_loss", [&](Inputs& in) { return nll_loss(in({kBatch, 3, 2}), indices(in, {kBatch, 2}), 1); });
}

TEST_CASE("gradients of convolutions") {
  const std::vector<ConvOptions> forms = {
      {}, {.stride = {2, 3}, .padding = {1, 2}}, {.stride = 2, .padding = 1, .dilation = {2, 1}, .groups = 2}};
  for (const ConvOptions& options : forms) {
    check_derivatives("conv2d", [&](Inputs& in) {
      return conv2d(in({kBatch, 2, 3, 4}), in({2, 2 / options.groups, 2, 3}) / 4, in({2}), options);
    });
    check_derivatives("conv_transpose2d", [&](Inputs& in) {
      return conv_transpose2d(in({kBatch, 2, 2, 2}), in({2, 2, 2, 3}) / 4, in({2 * options.groups}), options);
    });
  }
  check_derivatives("conv1d",
                    [](Inputs& in) { return conv1d(in({2, 4, 5}), in({2, 2, 2}), {.stride = 4, .groups = 2}); });
  check_derivatives("conv_transpose1d", [](Inputs& in) {
    return conv_transpose1d(in({kBatch, 1, 2}), in({1, 2, 3}), {.stride = 2, .output_padding = 1});
  });
}

TEST_CASE("gradients of pools, padding and resizing") {
  const Shape image = {kBatch, 2, 3, 4};
  for (const PoolOptions& options : {PoolOptions(), PoolOptions{1, 1}, PoolOptions{3}}) {
    check_derivatives("max_pool2d", [&](Inputs& in) { return max_pool2d(in(image), {3, 2}, options); });
    check_derivatives("avg_pool2d", [&](Inputs& in) { return avg_pool2d(in(image), {3, 2}, options); });
  }
  check_derivatives("global pools",
                    [&](Inputs& in) { return global_max_pool(in(image)) * global_avg_pool(in(image)); });
  for (const PadMode mode : {PadMode::kConstant, PadMode::kReflect, PadMode::kReplicate, PadMode::kCircular}) {
    check_derivatives("pad", [&](Inputs& in) { return pad(in({kBatch, 2, 3}), {2, 1, 0, 1}, mode); });
  }
  for (const ResizeMode mode : {ResizeMode::kNearest, ResizeMode::kBilinear}) {
    check_derivatives("resize", [&](Inputs& in) { return resize(in({kBatch, 1, 2, 4}), {5, 3}, mode); });
  }
}

TEST_CASE("gradients of normalisations, dropout and attention") {
  check_derivatives("layer_norm", [](Inputs& in) { return layer_norm(in({kBatch, 4}), in({4}), in({4}), 0.1); });
  check_derivatives("rms_norm", [](Inputs& in) { return rms_norm(in({kBatch, 2, 3}), in({3})); });
  check_derivatives("batch_norm", [](Inputs& in) {
    return batch_norm(in({kBatch, 2, 2}), in({2}), in({2}), in.frozen({2}), in.frozen({2}));
  });
  check_derivatives("dropout", [](Inputs& in) { return dropout(in({kBatch, 5}), 0.25); });
  check_derivatives("attention", [](Inputs& in) {
    return attention(in({kBatch, 1, 3, 2}), in({kBatch, 1, 3, 2}), in({kBatch, 1, 3, 1}), in({3, 3}), {.causal = true});
  });
}

TEST_CASE("a gradient by a tensor between two layers finds every path, whatever the layout") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 1, 1, 2});
  const TensorRef between = conv2d(x, graph.parameter("first", floats({2, 1, 1, 1}, {1, 2})));
  graph.add_output(
      "slope", gradient(conv2d(square(between), graph.parameter("second", floats({1, 2, 1, 1}, {1, 10}))), between));
  check_values(must(on_cpu().evaluate(graph, {{"x", floats({1, 1, 1, 2}, {3, 4})}})).at("slope"), {6, 8, 120, 160});
}

}  // namespace
}  // namespace lazuli::testing
