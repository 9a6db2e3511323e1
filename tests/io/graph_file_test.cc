#include <absl/strings/str_replace.h>

#include <set>

#include "lazuli/graph/graph_data.h"
#include "lazuli/io/arrays/safetensors.h"
#include "lazuli/ops/registry.h"
#include "lazuli/tests/support/every_operation.h"

namespace lazuli::testing {
namespace {

constexpr const char* kDocument = R"({
  "lazuli": 1,
  "inputs": [{"name": "x", "dtype": "f32", "shape": ["batch", 2]}],
  "parameters": [{"name": "w", "shape": [2], "init": {"constant": 3}}, {"name": "b", "shape": [], "trainable": false}],
  "nodes": [
    {"name": "half", "op": "div", "inputs": ["x", 2]},
    {"name": "scaled", "op": "mul", "inputs": ["half", "w"]},
    {"name": "y", "op": "sum", "inputs": ["scaled"], "axes": [-1]}
  ],
  "outputs": ["y"],
  "loss": "y"
})";

TEST_CASE("a document as a person writes it, or as Windows saves it") {
  const std::string windows =
      "\xEF\xBB\xBF" + absl::StrReplaceAll(kDocument, {{"\n", "\r\n"}, {"  ", "\t"}, {"[2]", "[2.0]"}});
  for (const std::string& text : {std::string(kDocument), windows}) {
    const Arrays results = must(on_cpu().evaluate(must(parse_graph(text)), {{"x", floats({1, 2}, {2, 4})}}));
    check_values(results.at("y"), {9});
    check_values(results.at("w.grad"), {1, 2});
    CHECK_FALSE(results.contains("b.grad"));
  }
}

TEST_CASE("a mistake in a document is named") {
  const std::vector<std::tuple<const char*, const char*, std::vector<std::string>>> mistakes = {
      {R"("lazuli": 1)", R"("lazuli": 2, "future": 1)", {"version is 2"}},
      {R"("lazuli": 1,)", "", {"format version"}},
      {R"("outputs")", R"("ouputs")", {R"(unknown key "ouputs")"}},
      {R"("dtype")", R"("type")", {R"(input "x")", R"(unknown key "type")"}},
      {R"("f32")", R"("f8")", {R"(input "x")", "f8", "bf16"}},
      {R"("constant")", R"("xavier")", {R"(parameter "w")", "xavier"}},
      {R"("trainable": false)", R"("trainable": "no")", {"true or false"}},
      {R"("axes")", R"("axis")", {R"(node "y": sum: unknown key "axis")", "axes, keepdims"}},
      {R"(, "axes": [-1])", "", {R"(node "y")", R"("axes" is missing)"}},
      {"[-1]", "-1", {R"("axes" must be a list)"}},
      {"[-1]", "[0.5]", {R"("axes" must be a list of integers)"}},
      {"[-1]", R"([-1], "axes": [0])", {R"("axes" stands twice)"}},
      {R"("div")", R"("divide")", {R"(node "half")", R"(unknown operation "divide")"}},
      {R"(["x", 2])", R"(["x"])", {"takes 2 inputs, not 1"}},
      {R"(["x", 2])", R"(["x", "y"])", {R"(node "half")", R"(no tensor "y" stands before)"}},
      {R"("shape": [2])", R"("shape": [3])", {R"(node "scaled": mul)", "[batch, 2]", "[3]"}},
      {R"("shape": [2])", R"("shape": [99999999999, 99999999999])", {"does not fit in memory"}},
      {R"("name": "scaled")", R"("name": "half")", {R"("half" is taken)"}},
      {R"("name": "half")", R"("nmae": "half")", {"nodes[0]", "nmae"}},
      {R"("loss": "y")", R"("loss": "z")", {"loss", R"("z")"}},
      {R"("loss": "y")", R"("loss": "y",)", {"line 12"}},
  };
  for (const auto& [right, wrong, parts] : mistakes) {
    const absl::Status status = parse_graph(absl::StrReplaceAll(kDocument, {{right, wrong}})).status();
    check_error(status, parts);
    CHECK(count_of(".cc:", status.ToString()) == 0);
  }
  check_error(parse_graph(""), {"empty"});
  check_error(parse_graph("[1]"), {"JSON object"});
  check_error(parse_graph(std::string(100'000, '[')), {"nested"});
  check_error(load_graph("no-such-file.json"), {"no-such-file.json", "No such file"});
}

TEST_CASE("every operation survives both forms, bit for bit") {
  const Graph graph = graph_of_everything();
  std::set<std::string> used;
  for (const Node& node : GraphData::of(graph).nodes) used.insert(kind_name(node));
  REQUIRE(operation_names().size() > 50);
  for (const std::string_view name : operation_names())
    CHECK_MESSAGE(used.contains(std::string(name)), std::string(name));

  const Arrays data = {{graph.inputs()[0].name(), random_floats({3, 4}, 1)},
                       {"slots", ints({3, 2}, {0, 3, -1, 1, 2, -1})}};
  const Arrays expected = must(on_cpu().evaluate(graph, data));
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  const Folder folder;
  must(save_graph(folder / "graph.json", graph));
  must(save_graph(folder / "graph.safetensors", graph, parameters));
  for (const Graph& loaded : {must(load_graph(folder / "graph.json")), must(load_graph(folder / "graph.safetensors")),
                              must(parse_graph(must(serialize_graph(graph, parameters))))}) {
    CHECK(same_bits(must(on_cpu().evaluate(loaded, data)), expected));
    CHECK(must(graph_document(loaded)) == must(graph_document(graph)));
  }
}

TEST_CASE("a form that would lose or lack values is refused") {
  const Folder folder;
  Graph graph = must(parse_graph(kDocument));
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  check_error(save_graph(folder / "g.json", graph, parameters), {"g.json", "safetensors"});
  check_error(save_graph(folder / "g.safetensors", graph), {"needs Parameters"});
  graph.parameter("table", filled({2}, 1));
  check_error(save_graph(folder / "g.json", graph), {"lose the values", "\"table\""});
  check_error(save_graph(folder / "g.safetensors", graph, parameters), {"\"table\""});
  graph.input("\xFF", {1});
  check_error(graph_document(graph), {"UTF-8"});

  const auto parse_with = [](const Arrays& arrays) {
    SafetensorsContents contents = {.metadata = {{"lazuli.graph", kDocument}}};
    for (const auto& [name, values] : arrays) contents.add(name, values);
    return parse_graph(must(serialize_safetensors(contents)));
  };
  check_error(parse_with({{"w", filled({2}, 1)}}), {"no tensor \"b\""});
  check_error(parse_with({{"w", filled({3}, 1)}, {"b", filled({}, 1)}}), {"tensor \"w\"", "f32[2]", "f32[3]"});
  check_error(parse_graph(must(serialize_safetensors({}))), {"no graph"});
}

TEST_CASE("a file that is cut off or has one byte changed never loads as something else") {
  const Graph graph = must(parse_graph(kDocument));
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device));
  const std::string bytes = must(serialize_graph(graph, parameters));
  for (size_t at = 0; at < bytes.size(); ++at) {
    CAPTURE(at);
    CHECK_FALSE(parse_graph(bytes.substr(0, at)).ok());
    std::string changed = bytes;
    changed[at] ^= 1;
    const absl::StatusOr<Graph> loaded = parse_graph(changed);
    if (at >= bytes.size() - 3 * sizeof(float)) check_error(loaded, {"checksum"});
    // Only a change to the checksum's own key can go unnoticed, and then the contents are whole.
    if (loaded.ok())
      CHECK(must(serialize_graph(*loaded, must(Parameters::create(*loaded, parameters.device())))) == bytes);
  }
}

TEST_CASE("names stay text in listings") {
  const Graph graph = graph_of_everything();
  check_text(list_graph(graph), {R"(x \"quoted\"\n)", "frozen parameter"});
  check_text(list_graph(must(parse_graph(absl::StrReplaceAll(kDocument, {{R"("b",)", R"("b", "dtype": "f64",)"}})))),
             {"parameters: 3 (2 trainable), 16 B"});
  check_text(to_graphviz(graph), {R"(label="x \\\"quoted\\\"\\n)", "n0 -> "});
}

}  // namespace
}  // namespace lazuli::testing
