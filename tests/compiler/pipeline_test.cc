#include <absl/strings/str_split.h>

#include "lazuli/compiler/pass_listing.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

std::string operations_of(const Graph& graph, bool optimize = true) {
  return Setup{on_cpu().device, optimize}.compile(graph).list_operations();
}

TEST_CASE("dead code is dropped, with the inputs that only it needs") {
  Graph graph;
  graph.add_output("y", exp(graph.input("x", {kBatch})));
  tanh(graph.input("unused", {kBatch}));
  const Program program = on_cpu().compile(graph);
  CHECK(program.list_operations() == "\"y\": f32[batch] = Unary(exp) \"x\"\n");
  CHECK(program.inputs().size() == 1);
}

TEST_CASE("optimisations run only when asked for, and the passes for accuracy always") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, 3});
  graph.add_output("y", exp(x * 2) + exp(x * 2) + (x - mean(x, {1}, true)) * sqrt(graph.constant(16)));
  for (const bool optimize : {true, false}) {
    const std::string operations = operations_of(graph, optimize);
    CHECK(count_of("Unary(exp)", operations) == (optimize ? 1 : 2));
    CHECK(count_of("Unary(sqrt)", operations) == (optimize ? 0 : 1));
    CHECK(count_of("= Centered", operations) == 1);
  }
}

TEST_CASE("the graph can be listed after any pass") {
  Graph graph;
  graph.add_output("y", dropout(exp(graph.input("x", {kBatch}))));
  const auto listed = [&](std::string_view pass) { return list_after(pass, graph, on_cpu().device); };
  CHECK(must(listed("pool-before-activation")) == R"("x": f32[batch] = input
%1: f32[batch] = Unary(exp) "x"
"y": f32[batch] = dropout(p=0.5) %1
return "y"
)");
  CHECK(count_of("dropout", must(listed("decompose-composites"))) == 0);
  CHECK(must(listed("lower")) == "\"y\": f32[batch] = Unary(exp) \"x\"\n");
  for (const std::string_view pass : pass_names()) {
    CHECK(std::ranges::count(pass_names(), pass) == 1);
    check_text(must(listed(pass)), {"exp"});
  }
  check_error(listed("fold"), {"there is no pass \"fold\"", "\"fold-constants\""});
}

TEST_CASE("the listing after the last pass has the kernels that the program runs, with its derived weights") {
  Graph graph;
  graph.add_output("y", graph.input("x", {kBatch, 3}) * exp(graph.parameter("w", {3})));
  const std::string listing = must(list_after(pass_names().back(), graph, on_cpu().device));
  CHECK(position_of("exp", listing) < position_of("in each run:", listing));
  for (const absl::string_view line : absl::StrSplit(on_cpu().compile(graph).list_kernels(), '\n', absl::SkipEmpty()))
    check_text(listing, {std::string(line)});
}

TEST_CASE("gradients accumulate in place, and a concat's is read at an offset") {
  Graph graph = must(load_graph(LAZULI_SOURCE_FOLDER "/examples/sparse_net.json"));
  graph.add_output("slope", gradient(graph.loss(), graph.find("features")));
  CHECK(count_of("SparseMatmulBackward", operations_of(graph)) == 1);

  // One side is now needed on its own, so the two are no longer stacked.
  graph.add_output("side", GraphData::input_of(graph.find("hidden"), 0));
  check_text(operations_of(graph), {"+= SparseMatmulBackward", "PairwiseMulBackward(offset=128)", "SelectBackprop"});
  CHECK(count_of("+=", operations_of(graph, /*optimize=*/false)) == 0);
}

TEST_CASE("200,000 chained additions are compiled, differentiated, saved, loaded and destroyed") {
  Graph graph;
  const TensorRef x = graph.parameter("x", {});
  TensorRef chain = x;
  for (int i = 0; i < 200'000; ++i) chain = chain + 1;
  graph.add_output("y", chain);
  graph.add_output("slope", gradient(chain, x));
  const Graph loaded = must(parse_graph(must(graph_document(graph))));
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(loaded));
    check_values(results.at("y"), {200'000}, 0);
    check_values(results.at("slope"), {1}, 0);
  });
}

}  // namespace
}  // namespace lazuli::testing
