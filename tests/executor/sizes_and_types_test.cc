#include <nlohmann/json.hpp>
#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

/// y = the mean over the length of x · w, with w = [[0.1, 0], [0, 1000]].
struct WithSequences : Workspace {
  WithSequences() {
    save_net("net.safetensors", 1000);
    for (const int64_t length : {0, 2, 5})
      must(save_arrays(path() / absl::StrFormat("%d.safetensors", length), {{"x", filled({3, length, 2}, 1)}}));
  }

  void save_net(const char* file, float large) const {
    Graph graph;
    const TensorRef w = graph.parameter("w", floats({2, 2}, {0.1, 0, 0, large}));
    graph.add_output("y",
                     mean(matmul(graph.input("x", {kBatch, Dim("length"), 2}), w), {1}) + graph.parameter("b", {2}));
    graph.set_loss(sum(square(graph.find("y")), {1}));
    must(save_graph(path() / file, graph, must(Parameters::create(graph, on_cpu().device))));
  }
};

TEST_CASE_FIXTURE(WithSequences, "bench takes files of several lengths in turn") {
  const auto line = nlohmann::json::parse(output_of(
      "bench net.safetensors --mode infer --data 2.safetensors 0.safetensors 5.safetensors --precision bf16 --json"));
  CHECK(line["batch"] == 3);
  CHECK(line["seconds_per_step"] > 0);
  CHECK(line["first_pass_seconds"] > 0);
}

TEST_CASE_FIXTURE(WithSequences, "train takes a file for each length") {
  output_of(
      "train net.safetensors --data 2.safetensors 5.safetensors --batch 2 --epochs 2 --log log.jsonl --out "
      "out.safetensors");
  CHECK(count_of("\n", contents_of(path() / "log.jsonl")) == 8);
  check_text(output_of("inspect out.safetensors"), {"f32[batch, length, 2]", "--dim NAME=N"});
  check_text(output_of("inspect out.safetensors --dim length=7 --kernels"), {"f32[batch, 7, 2]", "peak"});
  check_fails(1, "inspect out.safetensors --json", {"\"length\"", "--dim"});
}

TEST_CASE_FIXTURE(WithSequences, "a file that does not suit the graph is refused before any step") {
  must(save_arrays(path() / "wide.safetensors", {{"x", filled({3, 2, 4}, 1)}}));
  check_fails(1, "train net.safetensors --data 2.safetensors wide.safetensors --out out.safetensors",
              {"wide.safetensors"});

  Graph graph;
  const TensorRef x = graph.input("x", {kBatch, Dim("length"), 2});
  graph.set_loss(sum(x * slice(graph.parameter("places", {4, 2}), 0, 0, Dim("length")), {1, 2}));
  must(save_graph(path() / "short.safetensors", graph, must(Parameters::create(graph, on_cpu().device))));
  check_fails(1,
              "train short.safetensors --data 2.safetensors --valid 2.safetensors 5.safetensors --out out.safetensors",
              {"length=5"});
  CHECK_FALSE(std::filesystem::exists(path() / "out.safetensors"));
}

TEST_CASE_FIXTURE(WithSequences, "convert --weights rounds the matrices, and nothing else") {
  for (const auto& [dtype, tenth] : {std::pair(DType::kF16, 0.0999755859375), std::pair(DType::kBf16, 0.10009765625)}) {
    output_of(absl::StrFormat("convert net.safetensors narrow.safetensors --overwrite --weights %s", name_of(dtype)));
    const Arrays stored = must(load_stored_arrays(path() / "narrow.safetensors"));
    CHECK(stored.at("w").dtype() == dtype);
    CHECK(stored.at("b").dtype() == DType::kF32);

    output_of("run narrow.safetensors --data 2.safetensors --out y.safetensors");
    const Array y = must(load_stored_arrays(path() / "y.safetensors")).at("y");
    CHECK(y.dtype() == DType::kF32);
    check_values(must(y.rows(0, 1)), {tenth, 1000}, 0);
  }

  check_fails(1, "convert narrow.safetensors out.safetensors --weights f16", {"no f32 weights"});
  save_net("large.safetensors", 70000);
  check_fails(1, "convert large.safetensors out.safetensors --weights f16", {"parameter \"w\"", "70000", "f16"});
  check_fails(2, "convert net.safetensors out.safetensors --weights f64", {"f64"});
}

TEST_CASE_FIXTURE(Workspace, "run prints all digits of an i64") {
  write(
      "long.json",
      R"({"lazuli": 1, "nodes": [{"name": "y", "op": "constant", "value": 9007199254740993, "dtype": "i64"}], "outputs": ["y"]})");
  check_text(output_of("run long.json"), {"i64[]", " 9007199254740993\n"});
}

}  // namespace
}  // namespace lazuli::testing
