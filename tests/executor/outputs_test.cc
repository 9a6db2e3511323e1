// What the executor writes: to places that fail, and with names that could be taken for syntax.
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

TEST_CASE_FIXTURE(Workspace, "a closed pipe or a full disk fails a result, but costs no training") {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  close(ends[0]);
  const std::string train = "train line.json --data data.safetensors --steps 3 ";
  for (const std::string& sink : {absl::StrFormat(">&%d", ends[1]), std::string(">/dev/full")}) {
    check_fails(1, "run line.json --data data.safetensors " + sink, {"cannot write to standard output"});
    std::filesystem::remove(path() / "net.safetensors");
    output_of(absl::StrFormat("%s --out net.safetensors 2%s", train, sink));
    CHECK(tensor("net.safetensors", "w", {}).at(0) > 2);
  }
  close(ends[1]);
  check_fails(1, train + "--out saved.safetensors --log /dev/full", {"/dev/full", "No space left"});
  CHECK(tensor("saved.safetensors", "w", {}).at(0) > 2);
}

TEST_CASE_FIXTURE(Workspace, "names stay text in logs, traces, charts and listings") {
  const std::string name = "\"</svg>&\\\né";
  Graph graph = must(load_graph(path() / "line.json"));
  graph.add_output(name, graph.find("y") * graph.parameter(name + "w", {}, Init::constant(1)));
  graph.set_loss(square(graph.find(name)));
  must(save_graph(path() / "named.json", graph));

  const std::string quoted = "'" + name + "'";
  const std::string log = "'\"<b>&\\\né'";
  const Outcome trained = lazuli(
      "train named.json --data data.safetensors --valid data.safetensors --steps 1 --out t.safetensors --trace "
      "trace.json --profile --metric " +
      quoted + " --log " + log);
  REQUIRE(trained.status == 0);
  CHECK(nlohmann::json::parse(contents_of(path() / log.substr(1, log.size() - 2))).at("metrics").contains(name));
  CHECK(!nlohmann::json::parse(contents_of(path() / "trace.json")).at("traceEvents").empty());
  const std::string svg = output_of("plot " + log);
  CHECK(count_of("<b>", svg) == 0);
  check_text(svg, {"&lt;b&gt;&amp;", "é"});
  for (const std::string& text : {trained.err, output_of("run named.json --data data.safetensors"),
                                  output_of("inspect named.json --mode train --operations --kernels"),
                                  output_of("inspect named.json --graphviz")}) {
    INFO(text);
    CHECK(count_of("é", text) > 0);
    CHECK(count_of("\né", text) == 0);
  }
}

}  // namespace
}  // namespace lazuli::testing
