// The peak that `inspect` foretells, against what the system measures of real commands.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

// Sanitizers take memory of their own for each byte.
#ifndef LAZULI_SANITIZED

struct MeasuredNets : Workspace {
  /// Writes net.safetensors, and `batch` samples of zeros to batch.safetensors. It is done in a process of its own,
  /// since a command's peak starts at the size of the process that it is forked from.
  void write_net(const Graph& graph, int64_t batch) const {
    const pid_t child = fork();
    if (child == 0) _exit(save_net(graph, batch).ok() ? 0 : 1);
    peak_of(child);
  }

  absl::Status save_net(const Graph& graph, int64_t batch) const {
    Arrays data;
    for (const TensorRef& input : graph.inputs()) {
      LZ_ASSIGN_OR_RETURN(data[input.name()], Array::zeros(input.dtype(), input.shape().at_batch(batch)));
    }
    LZ_RETURN_IF_ERROR(save_arrays(path() / "batch.safetensors", data));
    LZ_ASSIGN_OR_RETURN(const Parameters parameters, Parameters::create(graph, on_reference().device));
    return save_graph(path() / "net.safetensors", graph, parameters);
  }

  /// Waits for a child, which has to succeed, and gives the most bytes that it had resident.
  static double peak_of(pid_t child) {
    int status = -1;
    rusage usage{};
    REQUIRE(wait4(child, &status, 0, &usage) == child);
    REQUIRE(status == 0);
    return static_cast<double>(usage.ru_maxrss) * 1024;
  }

  double measured_peak(const std::string& arguments) const {
    const std::string line = command(arguments);
    const pid_t child = fork();
    if (child == 0) _exit(execl("/bin/sh", "sh", "-c", line.c_str(), nullptr));
    return peak_of(child);
  }

  void check_peak(const std::string& mode, int64_t batch, const std::string& real_command) const {
    const auto report = nlohmann::json::parse(
        output_of(formatted("inspect net.safetensors --json --threads 2 --mode %s --batch %d", mode, batch)));
    const double foretold = report.at("peak_bytes");
    const double measured = measured_peak(real_command + " net.safetensors --data batch.safetensors --threads 2");
    INFO(real_command, " took ", bytes_text(measured), ", and inspect said ", report.dump());
    // What is allocated but never touched is not resident, so the estimate may lie further above than below.
    CHECK(foretold > 0.95 * measured);
    CHECK(foretold < 1.2 * measured);
  }

  void check_peaks(const Graph& graph, int64_t batch) const {
    write_net(graph, batch);
    check_peak("infer", batch, "run --out results.safetensors");
    check_peak("train", batch, "bench");
  }
};

void classify(const TensorRef& features) {
  Graph graph = features.graph();
  graph.add_output("logits", affine("out", features, 10));
  graph.set_loss(softmax_cross_entropy(graph.find("logits"), graph.input("label", {kBatch}, DType::kI32)));
}

TEST_CASE_FIXTURE(MeasuredNets, "inspect counts the copies and the moments of a large sparse table") {
  Graph graph;
  classify(Affine(graph, "table", 40'000, 256).sparse(graph.input("indices", {kBatch, 32}, DType::kI32)));
  check_peaks(graph, 256);
}

TEST_CASE_FIXTURE(MeasuredNets, "inspect counts the packed weights of a wide layer at batch 1") {
  Graph graph;
  classify(relu(affine("wide", graph.input("x", {kBatch, 3000}), 3000)));
  check_peaks(graph, 1);
}

TEST_CASE_FIXTURE(MeasuredNets, "inspect counts the tiles and the inputs of convolutions and attention") {
  Graph graph;
  TensorRef x = graph.input("x", {kBatch, 3, 256, 256});
  x = max_pool2d(relu(conv2d("stem", x, 32, 3, {.padding = 1})), 8);
  x = relu(conv2d("wide", x, 64, 3, {.padding = 1}));
  x = self_attention("attention", transpose(reshape(x, {kBatch, 64, 1024}), {0, 2, 1}), 4, {.causal = true});
  classify(mean(x, {1}));
  check_peaks(graph, 4);
}

#endif

TEST_CASE_FIXTURE(Workspace, "inspect prints the parts of the memory, which add up") {
  check_text(output_of("inspect line.json --mode train"), {"parameters", "optimiser state", "working memory", "peak"});
  const auto report = nlohmann::json::parse(output_of("inspect line.json --json --batch 10000000"));
  CHECK(report.at("mode") == "infer");
  CHECK(report.at("memory").at("outputs") == 40'000'000);
  int64_t total = 0;
  for (const int64_t bytes : report.at("memory")) total += bytes;
  CHECK(report.at("peak_bytes") == total);
  check_fails(2, "inspect line.json --json --kernels", {"--json"});
}

TEST_CASE_FIXTURE(Workspace, "inspect counts launches and bytes, and has no source for the CPU") {
  Graph graph;
  graph.add_output("y", exp(graph.input("x", {kBatch, 5})) + 1);
  must(save_graph(*this / "map.json", graph));
  const auto report = nlohmann::json::parse(output_of("inspect map.json --json --batch 100"));
  CHECK(report.at("launches") == 1);
  CHECK(report.at("bytes_moved") == 2 * 100 * 5 * 4);
  check_fails(1, "inspect map.json --source", {"cpu", "generates no code"});
}

}  // namespace
}  // namespace lazuli::testing
