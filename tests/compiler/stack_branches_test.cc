#include "lazuli/compiler/passes/stack_branches.h"

#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

struct TwoSides {
  Graph graph;
  TensorRef table = graph.parameter("table", {9, 4}, Init::uniform(1));
  TensorRef bias = graph.parameter("bias", {4}, Init::uniform(1));
  TensorRef stm = graph.input("stm", {kBatch, 3}, DType::kI32);
  TensorRef ntm = graph.input("ntm", {kBatch, 3}, DType::kI32);
  TensorRef a = sparse_matmul(stm, table) + bias;
  TensorRef b = sparse_matmul(ntm, table) + bias;
  Arrays data = {{"stm", random_indices({5, 3}, 1, 9)}, {"ntm", random_indices({5, 3}, 2, 9)}};
};

TEST_CASE_FIXTURE(TwoSides, "equal branches on one table become one") {
  const auto activate = [](const TensorRef& x) { return pairwise_mul(tanh(x)) * slice(x, 1, 1, 3) * 0.5; };
  graph.add_output("y", concat({activate(a), activate(b)}, 1));
  graph.set_loss(graph.find("y") * graph.parameter("head", {4}, Init::uniform(1)));

  const std::string listing = after({stack_branches}, graph);
  check_text(listing, {"StackIndices(limit=9) stm, ntm"});
  CHECK(count_of("SparseMatmul", listing) == 1);
  CHECK(count_of("Concat", listing) == 0);
  check_as_unoptimized(graph, data);
}

TEST_CASE_FIXTURE(TwoSides, "a bad index in stacked sides is blamed on its own input and row") {
  graph.add_output("y", concat({relu(a), relu(b)}, 1));
  data.at("ntm").set(3 * 3 + 1, 9);
  const absl::Status status = on_any().evaluate(graph, data).status();
  check_error(status, {"\"ntm\"", "row 3"});
  CHECK(status == Setup{on_reference().device, false}.evaluate(graph, data).status());
}

TEST_CASE_FIXTURE(TwoSides, "branches stay apart if they differ, or if something else uses one") {
  TensorRef other = relu(b);
  SUBCASE("another function") { other = tanh(b); }
  SUBCASE("another bias") { other = relu(sparse_matmul(ntm, table) + graph.parameter("own", {4})); }
  SUBCASE("another table") { other = relu(sparse_matmul(ntm, graph.parameter("own", {9, 4})) + bias); }
  SUBCASE("fewer slots") { other = relu(sparse_matmul(slice(ntm, 1, 0, 2), table) + bias); }
  SUBCASE("values on one side") { other = relu(sparse_matmul(ntm, table, graph.input("values", {kBatch, 3})) + bias); }
  SUBCASE("an output") { graph.add_output("b", b); }
  graph.add_output("y", concat({relu(a), other}, 1));
  CHECK_FALSE(changes(stack_branches, graph));
}

TEST_CASE_FIXTURE(TwoSides, "branches with different numbers stay apart") {
  graph.add_output("y", concat({a * 2, b * 3}, 1));
  CHECK_FALSE(changes(stack_branches, graph));
}

}  // namespace
}  // namespace lazuli::testing
