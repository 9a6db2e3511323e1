#include <cstdlib>
#include <nlohmann/json.hpp>

#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

TEST_CASE("a profile counts a kernel's runs, bytes and FLOPs, and names its operations") {
  Graph graph;
  graph.add_output("y", matmul(graph.input("x", {kBatch, 30}), graph.parameter("w", {30, 20})));
  const Device device = must(open_device(on_any().device.name(), {.profile = true}));
  for (int run = 0; run < 2; ++run) must(Setup{device}.evaluate(graph, {{"x", filled({10, 30}, 1)}}));
  const Profile::Entry entry = device.profile()->entries().at(0);
  check_text(entry.kernel, {"matmul"});
  CHECK(entry.operations == "Matmul");
  CHECK(entry.tensors == "\"y\"");
  CHECK(entry.runs == 1);
  CHECK(entry.bytes == 4 * (300 + 600 + 200));
  CHECK(entry.flops == 2 * 10 * 30 * 20);
  CHECK(entry.seconds > 0);
  CHECK(device.profile()->events().size() == 2);
}

TEST_CASE("--profile prints a table, and --trace writes slices that do not overlap") {
  const Workspace workspace;
  const char* const plugin = std::getenv("LAZULI_TEST_PLUGIN");
  const std::string train = "train line.json --data data.safetensors --out t.safetensors --steps 3 --device " +
                            on_any().device.name() +
                            (plugin == nullptr ? "" : absl::StrFormat(" --plugin '%s'", plugin));
  check_text(workspace.lazuli(train + " --profile --trace trace.json").err,
             {"GB/s", "GFLOP/s", "AbsPowerError", R"("y")", R"(gradient of "w")", R"(update of "b")"});
  const auto events = nlohmann::json::parse(contents_of(workspace / "trace.json")).at("traceEvents");
  CHECK(events.size() % 3 == 0);
  CHECK(!events.empty());
  double end = 0;
  for (const auto& event : events) {
    CHECK(event.at("ph").get<std::string>() == "X");
    CHECK(event.at("ts").get<double>() >= end - 1e-6);
    end = event.at("ts").get<double>() + event.at("dur").get<double>();
  }
  workspace.output_of(train + " --trace trace.json");
  workspace.check_fails(1, train + " --trace line.json", {"line.json", "not a trace"});
}

}  // namespace
}  // namespace lazuli::testing
