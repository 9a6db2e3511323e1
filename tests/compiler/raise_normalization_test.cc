#include "lazuli/compiler/passes/raise_normalization.h"
#include "lazuli/compiler/passes/correct_centering.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("a layer normalisation in arithmetic becomes one operation") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 4});
  const TensorRef differences = x - mean(x, {-1}, true);
  graph.add_output("y", differences / sqrt(mean(square(differences), {-1}, true) + 0.5));
  CHECK(after({correct_centering, raise_normalization}, graph) == "\ny = Normalize(layer, epsilon=0.5) x\nreturn y\n");
}

/// Whether `normalize` becomes one row kernel.
bool is_recognized(TensorRef (*normalize)(const TensorRef& x)) {
  Graph graph;
  graph.add_output("y", normalize(graph.input("x", {kBatch, 3, 3}) + graph.parameter("w", {3, 3}, Init::uniform(1))));
  const std::string operations = on_cpu().compile(graph).list_operations();
  graph.set_loss(exp(graph.find("y")));
  check_as_unoptimized(graph, {{"x", random_floats({2, 3, 3}, 1)}});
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
  CHECK_FALSE(is_recognized([](const TensorRef& x) { return x / sqrt(row_mean(x * abs(x) * x) + 0.5); }));
  CHECK_FALSE(is_recognized([](const TensorRef& x) { return x / sqrt(row_mean(x * (x + 0)) + 0.5); }));
  CHECK_FALSE(is_recognized([](const TensorRef& x) { return x / sqrt(row_mean(pow(x, 4)) + 0.5); }));
  CHECK_FALSE(is_recognized([](const TensorRef& x) { return x * (2 / sqrt(row_mean(square(x)) + 0.5)); }));
}

// The pass also runs without optimisation, so these values are worked out by hand.
TEST_CASE("rows that are centred along another axis are not taken for those of a layer normalisation") {
  Graph graph;
  const TensorRef x = graph.input("x", {2, 2});
  const TensorRef differences = x - mean(x, {0}, true);
  graph.add_output("y", differences / sqrt(row_mean(square(differences)) + 3.5));

  // The differences are ±3 and ±4, whose mean square is 12.5.
  const Arrays data = {{"x", must(Array::from({2, 2}, std::vector<float>{1, 10, 7, 2}))}};
  check_values(must(on_cpu().evaluate(graph, data)).at("y"), {-0.75, 1, 0.75, -1});
}

}  // namespace
}  // namespace lazuli::testing
