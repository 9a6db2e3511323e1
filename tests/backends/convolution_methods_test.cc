// Which convolutions the CPU takes with a method of its own, and which it leaves to the decomposition.
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

/// The CPU's kernels for a convolution with a relu, and for both its gradients.
std::string kernels_of_layer(int64_t channels, int64_t side, int64_t kernel_side, const ConvOptions& options) {
  Graph graph;
  const TensorRef image = graph.input("image", {kBatch, channels, side, side});
  const TensorRef filters = graph.parameter("filters", {channels, channels / options.groups, kernel_side, kernel_side});
  const TensorRef loss = square(relu(conv2d(image, filters, options)));
  graph.add_output("by_image", gradient(loss, image));
  graph.add_output("by_filters", gradient(loss, filters));
  return on_cpu().compile(graph).list_kernels();
}

int count_taken(int64_t channels, int64_t side, int64_t kernel_side, const ConvOptions& options = {.padding = 1}) {
  return count_of("  convolution", kernels_of_layer(channels, side, kernel_side, options));
}

TEST_CASE("Winograd's method takes a wide 3 x 3 convolution and both its gradients, and no other") {
  CHECK(count_taken(32, 8, 3) == 3);
  CHECK(count_taken(64, 7, 3) == 3);
  CHECK(count_taken(32, 8, 3, {}) == 3);
  CHECK(count_taken(64, 8, 3, {.padding = 1, .groups = 2}) == 0);
  CHECK(count_taken(15, 8, 3) == 0);
  CHECK(count_taken(19, 8, 3) == 3);
  CHECK(count_taken(528, 8, 3) == 0);
  CHECK(count_taken(32, 3, 3) == 0);
  CHECK(count_taken(32, 12, 5) == 0);
  CHECK(count_taken(32, 12, 3, {.stride = 2, .padding = 1}) == 0);
  CHECK(count_taken(32, 12, 3, {.padding = 1, .dilation = 2}) == 0);
}

TEST_CASE("a depthwise convolution is taken, and so are its gradients") {
  CHECK(count_taken(16, 8, 3, {.padding = 1, .groups = 16}) == 3);
  // With a stride of 2, the gradient by the image is four convolutions.
  CHECK(count_taken(16, 8, 3, {.stride = 2, .padding = 1, .groups = 16}) == 6);
  CHECK(count_taken(32, 8, 3, {.padding = 1, .groups = 16}) == 0);
}

TEST_CASE("both methods have an epilogue") {
  Graph graph;
  const TensorRef wide = tanh(conv2d("wide", graph.input("x", {kBatch, 32, 8, 8}), 32, 3));
  graph.add_output("y", conv2d("last", exp(conv2d("depthwise", wide, 32, 3, {.groups = 32})), 1, 1));
  const std::string kernels = on_cpu().compile(graph).list_kernels();
  check_text(kernels, {"convolution [batch, 6, 6, 3, 3, 1, 32, 32] for Convolution, Binary, Unary\n",
                       "convolution [batch, 4, 4, 3, 3, 32, 1, 1] for Convolution, Binary, Unary\n"});
}

}  // namespace
}  // namespace lazuli::testing
