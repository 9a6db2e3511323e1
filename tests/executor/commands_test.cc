#include <nlohmann/json.hpp>

#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

TEST_CASE("bench reports a time as JSON, at the batch size that was asked for") {
  const auto result = nlohmann::json::parse(
      Workspace().output_of("bench line.json --data data.safetensors --mode train --batch 7 --json"));
  CHECK(result.at("batch").get<int>() == 7);
  CHECK(result.at("seconds_per_step").get<double>() > 0);
}

TEST_CASE("inspect shows shapes, DeviceOperations and the kernels that they become") {
  const Workspace workspace;
  const std::string inspect = "inspect '" LAZULI_SOURCE_FOLDER "/examples/sparse_net.json' ";
  check_text(workspace.output_of(inspect), {"i32[batch, 32]", "parameters", "working memory"});
  check_text(
      workspace.output_of(inspect + "--mode train --operations --kernels"),
      {"= AbsPowerError(", "UnaryBackward", "PairwiseMulBackward", "= Select(", "SelectBackprop", "Kernels", "matmul"});
  CHECK(workspace.output_of(inspect + "--graphviz").starts_with("digraph"));
}

TEST_CASE("inspect --after shows the graph, the DeviceOperations or the kernels as one pass leaves them") {
  const Workspace workspace;
  const std::string inspect = "inspect '" LAZULI_SOURCE_FOLDER "/examples/sparse_net.json' ";
  const auto in_training = [&](const std::string& pass) {
    return workspace.output_of(inspect + "--mode train --after " + pass);
  };
  check_text(in_training("sink-transposes"), {"= gradient", "return "});
  CHECK(count_of("= gradient", in_training("expand-gradients")) == 0);
  check_text(in_training("lower"), {"SparseMatmulBackward"});
  check_text(in_training("plan-memory"), {"spmm_transposed", "commit"});
  CHECK(count_of("Backward", workspace.output_of(inspect + "--after lower")) == 0);

  workspace.check_fails(2, inspect + "--after fold", {"fold", "fold-constants", "fuse-epilogues"});
  workspace.check_fails(2, inspect + "--after cse --json", {"--after", "--json"});
}

TEST_CASE("devices lists each back end") {
  check_text(Workspace().output_of("devices --threads 3"), {"cpu", "3 threads", "reference", "opencl", "cuda"});
}

TEST_CASE("--version gives the release, the format and the instruction set") {
  const std::string description = on_cpu().device.description();
  check_text(Workspace().output_of("--version"),
             {"lazuli 1.", ", graph format 1, " + description.substr(0, description.find(','))});
}

TEST_CASE("help goes to standard output") {
  const Workspace workspace;
  check_text(workspace.output_of("--help"), {"run", "train", "bench", "inspect", "devices"});
  check_text(workspace.output_of("train --help"), {"--checkpoint-every", "--device"});
}

TEST_CASE("wrong usage exits with 2") {
  const Workspace workspace;
  const std::string train = "train line.json --data data.safetensors --out t.safetensors ";
  workspace.check_fails(2, "", {"Usage"});
  workspace.check_fails(2, "walk", {"walk"});
  workspace.check_fails(2, "run", {"GRAPH"});
  workspace.check_fails(2, "run line.json --bach 3", {"--bach"});
  workspace.check_fails(2, "run line.json --batch 0", {"--batch"});
  workspace.check_fails(2, "run line.json --seed -1", {"--seed"});
  workspace.check_fails(2, "run line.json --input x.npy", {"NAME=FILE"});
  workspace.check_fails(2, "train line.json --data data.safetensors", {"--out"});
  workspace.check_fails(2, train + "--steps 1 --epochs 1", {"--steps", "--epochs"});
  workspace.check_fails(2, train + "--optimizer lion", {"lion", "adamw"});
  workspace.check_fails(2, train + "--momentum 0.5", {"--momentum", "adamw"});
}

}  // namespace
}  // namespace lazuli::testing
