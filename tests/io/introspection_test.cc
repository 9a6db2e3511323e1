#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("a graph's nodes can be listed, and replaced with values") {
  Graph graph;
  const TensorRef x = graph.input("x", {2});
  graph.add_output("y", x * exp(graph.parameter("w", {2})));

  const std::vector<NodeInfo> nodes = nodes_of(graph);
  REQUIRE(nodes.size() == 4);
  CHECK(nodes[1].kind == "parameter");
  CHECK(nodes[2].kind == "exp");
  CHECK(nodes[3].tensor.name() == "y");
  CHECK(nodes[3].inputs == std::vector{0, 2});

  const Graph replaced = must(replace_with_values(graph, {{2, floats({2}, {3, 4})}}));
  check_values(must(on_cpu().evaluate(replaced, {{"x", floats({2}, {1, 10})}})).at("y"), {3, 40});
  CHECK(nodes_of(graph)[2].kind == "exp");
  check_error(replace_with_values(graph, {{4, floats({2}, {3, 4})}}), {"no node 4"});
  check_error(replace_with_values(graph, {{2, floats({1}, {3})}}), {"node 2", "f32[2]", "f32[1]"});
}

TEST_CASE("a document keeps a features entry of any kind") {
  Graph graph;
  CHECK(features_entry(graph).kind.empty());
  must(set_features_entry(graph, {"shogi", {{"hands", true}}}));
  const FeaturesEntry entry = features_entry(must(parse_graph(must(graph_document(graph)))));
  CHECK(entry.kind == "shogi");
  CHECK(entry.settings == Attributes{{"hands", true}});
  check_error(set_features_entry(graph, {}), {"kind"});
  check_error(set_features_entry(graph, {"go", {{"kind", true}}}), {"\"kind\" twice"});
}

TEST_CASE("a large file is read in pieces that lie within it") {
  const Folder folder;
  must(write_file(folder / "letters", "abcdef"));
  const LargeFile file = must(LargeFile::open(folder / "letters"));
  CHECK(must(file.read(2, 5)) == "cde");
  check_error(file.read(4, 7), {"from 4 up to 7", "its 6"});
  check_error(file.read(3, 2), {"from 3 up to 2"});
}

}  // namespace
}  // namespace lazuli::testing
