#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <random>
#include <thread>

#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

int last_logged_step(const Workspace& workspace) {
  std::error_code ignored;
  return std::filesystem::exists(workspace / "log.jsonl", ignored)
             ? count_of("\n", contents_of(workspace / "log.jsonl"))
             : 0;
}

/// Runs `lazuli arguments` with a log, and sends it a signal soon after it has made `step`. Returns the wait status.
int interrupt(const Workspace& workspace, const std::string& arguments, int step, int signal_number) {
  std::string command = workspace.command(arguments + " --log log.jsonl");
  std::array<std::string, 2> shell = {"sh", "-c"};
  const std::array<char*, 4> words = {shell[0].data(), shell[1].data(), command.data(), nullptr};
  pid_t child = 0;
  REQUIRE(posix_spawnp(&child, "sh", nullptr, nullptr, words.data(), environ) == 0);
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (last_logged_step(workspace) >= step) kill(child, signal_number);
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  return status;
}

void check_ten_kills(const Workspace& workspace, const std::string& arguments) {
  const std::string run = "train " + arguments +
                          " --steps 600 --schedule cosine --optimizer ranger --checkpoint-every 7 "
                          "--valid-every 50 --resume ";
  workspace.output_of(run + "--out whole.safetensors --best whole-best.safetensors");
  const std::string broken = run + "--out broken.safetensors --best broken-best.safetensors";
  std::mt19937 random(std::random_device{}());
  int killed = 0;
  for (int kill = 0; kill < 10; ++kill) {
    const int step = last_logged_step(workspace) + 1 + static_cast<int>(random() % 40);
    killed += WIFSIGNALED(interrupt(workspace, broken, step, SIGKILL)) ? 1 : 0;
  }
  CHECK(killed > 0);
  workspace.output_of(broken + " --log log.jsonl");
  CHECK(contents_of(workspace / "broken.safetensors") == contents_of(workspace / "whole.safetensors"));
  CHECK(contents_of(workspace / "broken-best.safetensors") == contents_of(workspace / "whole-best.safetensors"));
  CHECK(last_logged_step(workspace) == 600);
  for (const std::string& name : files_in(workspace)) CHECK(count_of(".tmp", name) == 0);
}

TEST_CASE("a threat net that is killed in each stage of its recipe ends with the same bits") {
  const Workspace workspace;
  Graph graph;
  const TensorRef threats =
      sparse_matmul(graph.input("stm_threats", {kBatch, 128}, DType::kI32), graph.parameter("t", {64368, 1}));
  const TensorRef pieces = sparse_matmul(graph.input("stm", {kBatch, 32}, DType::kI32), graph.parameter("w", {768, 1}));
  graph.set_loss(square(sigmoid(threats + pieces) - graph.input("target", {kBatch, 1})));
  must(save_graph(workspace / "net.json", graph));
  for (const std::string name : {"games.binpack", "games.bf"})
    workspace.write(name, contents_of(LAZULI_SOURCE_FOLDER "/tests/chess/" + name));
  workspace.write("run.toml", R"(
graph = "net.json"
data = "games.binpack"
batch = 16
steps = 60
schedule = "cosine"
checkpoint-every = 7
resume = true
[[stage]]
keep-one-in = 2
epochs = 3
[[stage]]
data = [{files = "games.binpack", weight = 2}, {files = "games.bf", weight = 3}]
filter = "stockfish"
skip-by-pieces = false
final-wdl = 1
[[stage]]
optimizer = "ranger"
)");

  workspace.output_of("train --recipe run.toml --out whole.safetensors");
  const std::string broken = "train --recipe run.toml --out broken.safetensors";
  int killed = 0;
  for (const int step : {30, 50, 80, 100, 140})
    killed += WIFSIGNALED(interrupt(workspace, broken, step, SIGKILL)) ? 1 : 0;
  CHECK(killed > 0);
  workspace.output_of(broken + " --log log.jsonl");
  CHECK(contents_of(workspace / "broken.safetensors") == contents_of(workspace / "whole.safetensors"));
  CHECK(count_of(R"("stage":2)", contents_of(workspace / "log.jsonl")) == 60);
}

TEST_CASE("a run on arrays that is killed ten times ends with the same bits") {
  const Workspace workspace;
  must(save_graph(workspace / "net.json", small_classifier(64, 256)));
  must(save_arrays(workspace / "many.safetensors", classifier_data(3000, 64)));
  check_ten_kills(workspace, "net.json --data many.safetensors --valid many.safetensors");
}

TEST_CASE("a run on streamed positions that is killed ten times ends with the same bits") {
  const Workspace workspace;
  workspace.write("a", contents_of(LAZULI_SOURCE_FOLDER "/tests/chess/games.binpack"));
  workspace.write("net.json", contents_of(LAZULI_SOURCE_FOLDER "/examples/chess/standard.json"));
  check_ten_kills(workspace,
                  "net.json --format binpack --data a a a a --valid a --shuffle-buffer 700 --final-wdl 1 --batch 50");
}

TEST_CASE("Ctrl-C, a closed terminal and a scheduler's signals save the step that the run has reached") {
  for (const int signal_number : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGXCPU}) {
    std::signal(signal_number, SIG_DFL);  // The run inherits this, and the tests may be under nohup.
    const Workspace workspace;
    const std::string run = "train line.json --data data.safetensors --batch 2 --steps ";
    const int status = interrupt(workspace, run + "1000000000 --out stopped.safetensors", 5, signal_number);
    CHECK((WIFEXITED(status) && WEXITSTATUS(status) == 1));
    const std::string step = std::to_string(last_logged_step(workspace));
    check_text(contents_of(workspace / ".err"), {"stopped after step " + step + " of", "--resume"});
    workspace.output_of(run + step + " --out whole.safetensors");
    CHECK(contents_of(workspace / "stopped.safetensors") == contents_of(workspace / "whole.safetensors"));
  }
}

TEST_CASE("under nohup a run goes on") {
  const Workspace workspace;
  std::signal(SIGHUP, SIG_IGN);
  const int status =
      interrupt(workspace, "train line.json --data data.safetensors --steps 5000 --out t.safetensors", 5, SIGHUP);
  std::signal(SIGHUP, SIG_DFL);
  CHECK((WIFEXITED(status) && WEXITSTATUS(status) == 0));
  CHECK(last_logged_step(workspace) == 5000);
}

}  // namespace
}  // namespace lazuli::testing
