#include "lazuli/compiler/passes/sink_transposes.h"
#include "lazuli/compiler/passes/decompose_composites.h"
#include "lazuli/ops/shape/channels_last.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("transposes cancel across an elementwise operation") {
  Graph graph;
  graph.add_output("y", channels_last(relu(channels_first(graph.input("x", {kBatch, 4, 5, 3})))));
  CHECK(after({sink_transposes}, graph) == "\ny = Unary(relu) x\nreturn y\n");
}

using ImageOperation = TensorRef (*)(const TensorRef& image);

/// How often an image is transposed back when `between` stands between two convolutions. It also checks the values.
int count_transposes_back(ImageOperation between) {
  Graph graph;
  const TensorRef image = conv2d("first", graph.input("x", {kBatch, 2, 4, 5}), 3, 1);
  graph.add_output("y", conv2d("second", between(image), 2, 1));
  const int count = count_of("= ChannelsFirst", after({decompose_composites, sink_transposes}, graph));

  graph.set_loss(square(graph.find("y")));
  check_as_unoptimized(graph, {{"x", random_floats({2, 2, 4, 5}, 1)}});
  return count - 1;  // The result's own.
}

TEST_CASE("images keep their channels last through what works in either layout") {
  const std::array<ImageOperation, 9> operations = {
      [](const TensorRef& x) { return x * x.graph().parameter("gain", {3, 1, 1}, Init::uniform(1)); },
      [](const TensorRef& x) { return x + x.graph().parameter("ramp", {5}, Init::uniform(1)); },
      [](const TensorRef& x) { return concat({x, exp(x)}, 1); },
      [](const TensorRef& x) { return concat({x, exp(x)}, -1); },
      [](const TensorRef& x) { return pad(x, {1, 2, 0, 3, 1, 0}, PadMode::kConstant, 0.5); },
      [](const TensorRef& x) { return pad(x, {1, 2, 0, 3}, PadMode::kReflect); },
      [](const TensorRef& x) { return resize(x, {7, 3}, ResizeMode::kBilinear); },
      [](const TensorRef& x) { return x * global_avg_pool(x, /*keepdims=*/true); },
      [](const TensorRef& x) { return x * global_max_pool(x, /*keepdims=*/true); }};
  for (const ImageOperation operation : operations) CHECK(count_transposes_back(operation) == 0);
}

TEST_CASE("they are transposed back for what does not") {
  CHECK(count_transposes_back([](const TensorRef& x) { return softmax(x, 1); }) == 1);
  CHECK(count_transposes_back([](const TensorRef& x) { return sum(x, {1, 3}, /*keepdims=*/true); }) == 1);
  CHECK(count_transposes_back([](const TensorRef& x) { return sum(x, {3}, /*keepdims=*/true); }) == 1);

  // Unlike index_select, a gather has an index for each element. Its input and its indices are transposed back.
  CHECK(count_transposes_back([](const TensorRef& x) { return gather(x, x > 0, 2); }) == 2);
}

}  // namespace
}  // namespace lazuli::testing
