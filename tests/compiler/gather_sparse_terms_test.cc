#include "lazuli/compiler/passes/gather_sparse_terms.h"

#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

struct SumOfTables {
  Graph graph;
  TensorRef indices = graph.input("indices", {kBatch, 3}, DType::kI32);
  TensorRef bias = graph.parameter("bias", {4}, Init::uniform(1));

  TensorRef product(const std::string& table) {
    return sparse_matmul(indices, graph.parameter(table, {9, 4}, Init::uniform(1)));
  }
};

TEST_CASE_FIXTURE(SumOfTables, "the SpMMs of a sum come first, and add up in one tensor") {
  const TensorRef biased = product("u") + bias;
  const TensorRef two = product("v") + biased;
  graph.add_output("y", two + product("w"));
  graph.set_loss(square(graph.find("y")));

  const std::string listing = after({gather_sparse_terms}, graph);
  CHECK(position_of("indices, w", listing) < position_of(", bias", listing));
  CHECK(listing.substr(position_of("y = ", listing)).find("bias") != std::string::npos);
  CHECK(count_of("+= spmm(", on_cpu().compile(graph).list_kernels()) == 2);
  check_as_unoptimized(graph, {{"indices", random_indices({5, 3}, 1, 9)}});
}

TEST_CASE_FIXTURE(SumOfTables, "a sum stays as it is if a part of it is needed") {
  const TensorRef first = product("u");
  const TensorRef biased = first + bias;
  SUBCASE("an SpMM") { graph.add_output("part", first); }
  SUBCASE("an inner sum") { graph.add_output("part", biased); }
  graph.add_output("y", biased + product("v"));
  CHECK_FALSE(changes(gather_sparse_terms, graph));
  check_as_unoptimized(graph, {{"indices", random_indices({5, 3}, 1, 9)}});
}

}  // namespace
}  // namespace lazuli::testing
