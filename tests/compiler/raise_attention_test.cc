#include "lazuli/compiler/passes/raise_attention.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

CompileMode with_attention() {
  return {.limits = {.kernels = kBasicKernels | kAttentionKernels, .has_plain_attention = true}};
}

struct WrittenOut {
  /// Makes matmul(weights, v) the output, and returns the listing after the pass.
  std::string weigh(const TensorRef& weights, const CompileMode& mode = with_attention()) {
    graph.add_output("y", matmul(weights, v));
    return after({raise_attention}, graph, mode);
  }

  Graph graph;
  TensorRef q = graph.parameter("q", {2, 20, 3}, Init::uniform(2));
  TensorRef k = graph.parameter("k", {2, 3, 100}, Init::uniform(2));
  TensorRef v = graph.input("v", {2, 100, 5}) * graph.parameter("gain", {2, 100, 5}, Init::uniform(1));
  TensorRef mask = graph.input("mask", {2, 20, 100});
};

TEST_CASE_FIXTURE(WrittenOut, "the scales and masks of attention that is written out become those of one operation") {
  const TensorRef padding = graph.input("padding", {100});
  const std::string listing = weigh(softmax(padding + (matmul(q * 0.5, 3 * k) / 4 + mask)));
  check_text(listing, {"scale=0.375", "rule=plain_zero_if_empty"});
  CHECK(count_of("Softmax", listing) == 0);

  graph.set_loss(square(graph.find("y")));
  check_as_unoptimized(graph, {{"v", random_floats({2, 100, 5}, 1)},
                               {"mask", random_floats({2, 20, 100}, 2)},
                               {"padding", random_floats({100}, 3)}});
}

TEST_CASE("empty rows, and values that are not finite, give what the formula as written gives") {
  const std::vector<std::function<TensorRef(const TensorRef&)>> softmaxes = {
      [](const TensorRef& x) { return softmax(x); }, [](const TensorRef& x) { return softmax(x, -1, EmptyRow::kNan); },
      [](const TensorRef& x) {
        const TensorRef spread = softmax(x, -1, EmptyRow::kNan);
        return where(equal(equal(spread, spread), 0), 0, spread);
      }};
  for (const auto& weights_of : softmaxes) {
    WrittenOut net;
    check_text(net.weigh(weights_of(matmul(net.q, net.k) + net.mask)), {"= Attention"});
    net.graph.set_loss(square(net.graph.find("y")));

    // In the first head a query sees nothing. In the second, no query sees a value that is then made NaN.
    const Arrays data = {{"v", random_floats({2, 100, 5}, 1)}, {"mask", filled({2, 20, 100}, 0)}};
    std::ranges::fill(data.at("mask").values().subspan(300, 100), -kInf);
    for (int64_t query = 0; query < 20; ++query) data.at("mask").set(2000 + query * 100 + 99, -kInf);
    check_as_unoptimized(net.graph, data);
    data.at("v").set(999, kNan);
    check_as_unoptimized(net.graph, data);
  }
}

TEST_CASE_FIXTURE(WrittenOut, "attention stays written out if the kernels cannot stand in for it") {
  const TensorRef weights = softmax(matmul(q, k) + mask);
  std::string listing;
  SUBCASE("the device has none") { listing = weigh(weights, CompileMode()); }
  SUBCASE("the softmax runs across the queries") { listing = weigh(softmax(matmul(q, k), -2)); }
  SUBCASE("the scale is negative") { listing = weigh(softmax(matmul(q, k) * -1)); }
  SUBCASE("the weights are needed") {
    graph.add_output("weights", weights);
    listing = weigh(weights);
  }
  SUBCASE("the mask has a gradient") {
    graph.add_output("slope", gradient(matmul(weights, v), mask));
    listing = after({raise_attention}, graph, with_attention());
  }
  CHECK(count_of("= Softmax", listing) == 1);
}

}  // namespace
}  // namespace lazuli::testing
