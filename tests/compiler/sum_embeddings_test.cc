#include "lazuli/compiler/passes/sum_embeddings.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

struct Bag {
  Graph graph;
  TensorRef rows =
      embedding(graph.input("tokens", {kBatch, 6}, DType::kI32), graph.parameter("table", {9, 5}, Init::uniform(1)));
};

TEST_CASE_FIXTURE(Bag, "the sum or the mean of a bag of embeddings is an SpMM") {
  SUBCASE("sum") { graph.add_output("y", sum(rows, {-2}, /*keepdims=*/true)); }
  SUBCASE("mean") { graph.add_output("y", mean(rows, {1})); }
  const std::string listing = after({sum_embeddings}, graph);
  check_text(listing, {"= SparseMatmul tokens, table"});
  CHECK(count_of("Embedding", listing) == 0);

  graph.set_loss(square(graph.find("y")));
  check_as_unoptimized(graph, {{"tokens", random_indices({7, 6}, 1, 9)}});
}

TEST_CASE_FIXTURE(Bag, "other reductions, and rows that are needed, stay") {
  SUBCASE("a maximum") { graph.add_output("y", max(rows, {1})); }
  SUBCASE("along the rows") { graph.add_output("y", sum(rows, {2})); }
  SUBCASE("needed") { graph.add_output("y", rows - mean(rows, {1}, /*keepdims=*/true)); }
  CHECK_FALSE(changes(sum_embeddings, graph));
}

}  // namespace
}  // namespace lazuli::testing
