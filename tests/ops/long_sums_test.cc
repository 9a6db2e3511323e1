// Sums that are too long to add up one term at a time in f32.
#include <array>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

/// Small integers, whose products add up exactly in any order.
Array exactly_summable(const Shape& shape, uint64_t seed) {
  return converted(random_indices(shape, seed, 3), DType::kF32);
}

/// For each of `stack` pairs of matrices, a [k, m] transposed times b [k, n]. The pairs lie side by side in each row.
std::vector<double> summed_outer_products(const Array& a, const Array& b, int64_t stack, int64_t m, int64_t n) {
  const std::vector<double> left = values_of(a);
  const std::vector<double> right = values_of(b);
  std::vector<double> sums(stack * m * n);
  for (int64_t matrix = 0; matrix < a.shape()[0] * stack; ++matrix) {
    for (int64_t element = 0; element < m * n; ++element) {
      sums[matrix % stack * m * n + element] += left[matrix * m + element / n] * right[matrix * n + element % n];
    }
  }
  return sums;
}

TEST_CASE("a matmul over many equal terms is accurate") {
  Graph graph;
  graph.set_loss(matmul(graph.input("x", {kBatch, 1}), graph.parameter("w", {1, 1})));
  for (const int64_t samples : {30'000, 300'000}) {
    const Arrays results = must(on_any().evaluate(graph, {{"x", filled({samples, 1}, 1)}}));
    check_values(results.at("w.grad"), {1}, 1e-4);
  }
}

TEST_CASE("a sum over the batch counts every sample once, however it is cut") {
  // With a stack, and used twice, so that the second matmul accumulates.
  for (const int64_t stack : {1, 3}) {
    Graph graph;
    const TensorRef w = graph.parameter("w", {stack, 2, 5});
    const TensorRef weights = graph.input("b", {kBatch, stack, 1, 5});
    const TensorRef first = matmul(graph.input("a", {kBatch, stack, 1, 2}), w) * weights;
    const TensorRef second = matmul(graph.input("again", {kBatch, stack, 1, 2}), w) * weights;
    graph.set_loss(sum(first + second, {0, 1, 2, 3}));
    for (const int64_t samples : {2049, 4096, 10'000}) {
      INFO(samples, " samples and a stack of ", stack);
      const Array a = exactly_summable({samples, stack, 1, 2}, 1);
      const Array b = exactly_summable({samples, stack, 1, 5}, 2);
      std::vector<double> expected = summed_outer_products(a, b, stack, 2, 5);
      for (double& value : expected) value *= 2;
      check_values(must(on_any().evaluate(graph, {{"a", a}, {"again", a}, {"b", b}})).at("w.grad"), expected, 0);
    }
  }
}

TEST_CASE("a long sum of a fixed length is accurate, with and without a batch") {
  constexpr int64_t kTerms = 30'000;
  Graph graph;
  const TensorRef w = graph.parameter("w", filled({kTerms, 2}, 1.0F / kTerms));
  graph.add_output("batched", matmul(graph.input("x", {kBatch, kTerms}), w));
  graph.add_output("fixed", matmul(graph.input("rows", {3, kTerms}), w));
  const Array ones = filled({3, kTerms}, 1);
  const Arrays results = must(on_any().evaluate(graph, {{"x", ones}, {"rows", ones}}));
  check_arrays(results, {{"batched", filled({3, 2}, 1)}, {"fixed", filled({3, 2}, 1)}}, 1e-4);
}

TEST_CASE("an element that is picked 30,000 times gets an accurate gradient") {
  const Setup setup = on_any();
  if (setup.device.name().starts_with("loops")) return;  // The example plug-in adds term by term.

  // Each column of each sample picks one row, then another, and then none.
  constexpr int64_t kPicks = 90'000;
  std::vector<int32_t> rows;
  for (int64_t pick = 0; pick < 2 * kPicks; ++pick) {
    const std::array<int32_t, 3> first_column = {1, 3, -1};
    const std::array<int32_t, 3> second_column = {0, 1, -1};
    rows.insert(rows.end(), {first_column.at(pick % 3), second_column.at(pick % 3)});
  }
  Graph graph;
  const TensorRef table = graph.input("x", {kBatch, 4, 2}) + graph.parameter("w", {4, 2});
  graph.set_loss(mean(gather(table, graph.input("rows", {kBatch, kPicks, 2}, DType::kI32), 1), {1, 2}) * 6);
  const Arrays data = {{"x", filled({2, 4, 2}, 0)}, {"rows", ints({2, kPicks, 2}, rows)}};
  check_values(must(setup.evaluate(graph, data)).at("w.grad"), {0, 1, 1, 1, 0, 0, 1, 0}, 1e-4);
}

}  // namespace
}  // namespace lazuli::testing
