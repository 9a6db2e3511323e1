// `mpirun lazuli train --distributed`, against the same command alone.
#include <absl/strings/str_split.h>
#include <sys/wait.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

/// Each entry is a number of ranks, and their arguments.
Outcome mpirun(const Workspace& workspace, const std::vector<std::pair<int, std::string>>& ranks) {
  std::string command = absl::StrFormat("cd '%s' && '%s/tests/mpi/mpirun.sh' >.out 2>.err", workspace.path().string(),
                                        LAZULI_SOURCE_FOLDER);
  for (const auto& [count, arguments] : ranks)
    absl::StrAppendFormat(&command, " -n %d '%s' train --distributed %s :", count, LAZULI_EXECUTOR, arguments);
  command.pop_back();
  const int status = std::system(command.c_str());
  return {WEXITSTATUS(status), contents_of(workspace / ".out"), contents_of(workspace / ".err")};
}

void train_on(const Workspace& workspace, int ranks, const std::string& arguments) {
  const Outcome outcome = mpirun(workspace, {{ranks, arguments}});
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK(count_of(absl::StrFormat("ranks: %d.", ranks), outcome.err) == 1);
}

void check_same_weights(const Workspace& workspace, const char* found, const char* expected) {
  const auto weights = [&](const char* file) {
    return must(must(Parameters::create(must(load_graph(workspace / file)), on_cpu().device)).get_all());
  };
  check_arrays(weights(found), weights(expected), 1e-4);
}

std::vector<double> logged_losses(const Workspace& workspace) {
  std::vector<double> losses;
  for (const auto line : absl::StrSplit(contents_of(workspace / "log.jsonl"), '\n', absl::SkipEmpty())) {
    const auto entry = nlohmann::json::parse(line);
    losses.push_back(entry["loss"]);
    if (entry.contains("validation_loss")) losses.push_back(entry["validation_loss"]);
  }
  REQUIRE(!losses.empty());
  return losses;
}

void check_like_one_process(const Workspace& workspace, const std::string& arguments) {
  const std::string run = arguments + " --steps 25 --log log.jsonl --out ";
  workspace.output_of("train " + run + "alone.safetensors");
  const std::vector<double> expected = logged_losses(workspace);
  for (const int ranks : {2, 3, 4}) {
    INFO(ranks, " ranks");
    train_on(workspace, ranks, run + "ranks.safetensors");
    check_same_weights(workspace, "ranks.safetensors", "alone.safetensors");
    const std::vector<double> losses = logged_losses(workspace);
    check_values(must(Array::from({std::ssize(losses)}, losses)), expected, 1e-4);
  }
}

/// In batches of 13 these end each epoch with one sample, so that some shares are empty.
void write_samples(const Workspace& workspace) {
  must(save_graph(workspace / "net.json", small_classifier(16, 32)));
  must(save_arrays(workspace / "many.safetensors", classifier_data(79, 16)));
}

constexpr const char* kOnSamples = " --data many.safetensors --valid many.safetensors --batch 13 --lr 0.01";

TEST_CASE("ranks train a dense net as one process does") {
  const Workspace workspace;
  write_samples(workspace);
  check_like_one_process(workspace, std::string("net.json --clip-norm 0.5") + kOnSamples);
}

TEST_CASE("dropout does not depend on the number of ranks") {
  const Workspace workspace;
  write_samples(workspace);
  Graph graph;
  const TensorRef hidden = dropout(relu(affine("hidden", graph.input("x", {kBatch, 16}), 32)));
  graph.set_loss(softmax_cross_entropy(affine("out", hidden, 3), graph.input("label", {kBatch}, DType::kI32)));
  must(save_graph(workspace / "net.json", graph));
  check_like_one_process(workspace, std::string("net.json --seed 3") + kOnSamples);
}

TEST_CASE("ranks divide a streamed file of positions") {
  const Workspace workspace;
  for (const char* name : {"standard.json", "valid.binpack"})
    workspace.write(name, contents_of(std::string(LAZULI_SOURCE_FOLDER "/examples/chess/") + name));
  check_like_one_process(workspace,
                         "standard.json --format binpack --data valid.binpack --valid valid.binpack --batch 1021");
}

TEST_CASE("a checkpoint resumes on any number of ranks") {
  const Workspace workspace;
  write_samples(workspace);
  const std::string run = std::string("net.json --resume") + kOnSamples;
  workspace.output_of("train " + run + " --steps 25 --out alone.safetensors");
  train_on(workspace, 3, run + " --steps 9 --out ranks.safetensors");
  workspace.output_of("train " + run + " --steps 16 --out ranks.safetensors");
  train_on(workspace, 2, run + " --steps 25 --out ranks.safetensors");
  check_same_weights(workspace, "ranks.safetensors", "alone.safetensors");
}

TEST_CASE("a fault on any rank ends the job with one message") {
  const Workspace workspace;
  write_samples(workspace);
  must(save_graph(workspace / "other.json", small_classifier(16, 33)));
  const Arrays bad = classifier_data(12, 16);
  bad.at("label").set(11, 7);
  must(save_arrays(workspace / "bad.safetensors", bad));
  const auto check_ends = [&](const std::string& first, const std::string& last,
                              const std::vector<std::string>& parts) {
    const std::string out = " --no-shuffle --batch 6 --out out.safetensors";
    const Outcome outcome = mpirun(workspace, {{2, first + out}, {1, last + out}});
    CHECK(outcome.status != 0);
    check_text(outcome.err, parts);
    CHECK(count_of(parts[0], outcome.err) == 1);
  };
  const std::string good = "net.json --data many.safetensors";
  check_ends(good, "net.json --data none.safetensors", {"lazuli: rank 2: ", "none.safetensors"});
  check_ends(good, "other.json --data many.safetensors", {"rank 2: its graph differs", "33"});
  check_ends(good, good + " --lr x", {"rank 2: ", "--lr"});
  check_ends(good + " --lr x", good + " --lr x", {"--lr"});
  check_ends(good + " --log none/log", good, {"lazuli: rank 0: ", "none/log"});
  CHECK_FALSE(std::filesystem::exists(workspace / "out.safetensors"));
  check_ends("net.json --data bad.safetensors", "net.json --data bad.safetensors",
             {"lazuli: step 2: rank 2: ", "row 11: index 7", "Step 1 is saved"});
  check_text(contents_of(workspace / "out.safetensors"), {R"("lazuli.steps":"1")"});
}

TEST_CASE("one rank trains alone, and only --distributed needs the module") {
  const Workspace workspace;
  const std::string run = "train line.json --data data.safetensors --out t.safetensors";
  train_on(workspace, 1, run.substr(6));
  setenv("LAZULI_MODULE_PATH", "", 1);
  workspace.output_of(run);
  workspace.check_fails(1, run + " --distributed", {"need MPI", "lazuli-mpi.so"});
  unsetenv("LAZULI_MODULE_PATH");
}

}  // namespace
}  // namespace lazuli::testing
