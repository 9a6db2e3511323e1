#include "lazuli/compiler/passes/pool_before_activation.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("a relu and a max pool change places") {
  Graph graph;
  graph.add_output("y", max_pool2d(relu(graph.input("x", {kBatch, 2, 4, 4})), 2));
  CHECK(after({pool_before_activation}, graph) == R"(
%1 = max_pool2d(size=[2, 2], stride=[2, 2], padding=[0, 0]) x
y = Unary(relu) %1
return y
)");
}

using Activation = TensorRef (*)(const TensorRef&);

/// Whether the activation follows the pool. Many of its results are ties.
bool activates_late(Activation activation, bool takes_maxima = true, bool shows_activated = false) {
  Graph graph;
  const TensorRef activated = activation(conv2d("conv", graph.input("x", {kBatch, 2, 9, 8}), 5, 3));
  if (shows_activated) graph.add_output("activated", activated);
  const PoolOptions options = {.stride = 2, .padding = 1};
  graph.add_output("y", takes_maxima ? max_pool2d(activated, 3, options) : avg_pool2d(activated, 3, options));
  const bool has_moved = changes(pool_before_activation, graph);
  graph.set_loss(sum(graph.find("y"), {1, 2, 3}));
  check_as_unoptimized(graph, {{"x", random_floats({3, 2, 9, 8}, 1, -4, 4)}});
  return has_moved;
}

TEST_CASE("a clamping activation moves behind a max pool, unless its result is needed") {
  const Activation rectify = [](const TensorRef& x) { return relu(x); };
  CHECK(activates_late(rectify));
  CHECK(activates_late([](const TensorRef& x) { return crelu(x); }));
  CHECK(activates_late([](const TensorRef& x) { return clamp(x, -0.5, 0.25); }));
  CHECK_FALSE(activates_late([](const TensorRef& x) { return gelu(x); }));
  CHECK_FALSE(activates_late([](const TensorRef& x) { return leaky_relu(x, -0.5); }));
  CHECK_FALSE(activates_late(rectify, /*takes_maxima=*/false));
  CHECK_FALSE(activates_late(rectify, /*takes_maxima=*/true, /*shows_activated=*/true));
}

}  // namespace
}  // namespace lazuli::testing
