// Training under limits on the disk and on memory.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

constexpr int64_t kTableBytes = 32 << 20;

struct LimitedRuns : Workspace {
  const std::string train = "train table.json --data rows.safetensors --threads 1 --out t.safetensors --log log.jsonl ";

  LimitedRuns() {
    Graph graph;
    const TensorRef table = graph.parameter("table", {kTableBytes / 256, 64}, Init::constant(1));
    graph.set_loss(square(embedding(graph.input("row", {kBatch}, DType::kI32), table)));
    must(save_graph(path() / "table.json", graph));
    must(save_arrays(path() / "rows.safetensors", {{"row", ints({2}, {3, 5})}}));
  }

  /// The exit status of `lazuli arguments` under a limit of setrlimit(2).
  int run_limited(decltype(RLIMIT_AS) resource, rlim_t bytes, const std::string& arguments) const {
    const std::string line = command(arguments);
    const pid_t child = fork();
    if (child == 0) {
      const rlimit limit = {bytes, bytes};
      setrlimit(resource, &limit);
      _exit(execlp("sh", "sh", "-c", line.c_str(), nullptr));
    }
    int status = 0;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }
};

TEST_CASE_FIXTURE(LimitedRuns, "a lack of room for the checkpoint is found before the first step") {
  CHECK(run_limited(RLIMIT_FSIZE, 2 * kTableBytes, train + "--steps 2") == 1);
  check_text(contents_of(path() / ".err"), {"t.safetensors", "room for", "96", "MiB"});
  CHECK(contents_of(path() / "log.jsonl").empty());
}

#ifndef LAZULI_SANITIZED  // A sanitizer maps terabytes.
TEST_CASE_FIXTURE(LimitedRuns, "saving and resuming need no memory for copies of the weights and the state") {
  // Training has the table, its gradient and two moments. The rest is for the program, and is less than those three.
  constexpr rlim_t kLimit = 4 * kTableBytes + (64 << 20);
  CHECK(run_limited(RLIMIT_AS, kLimit, train + "--steps 1") == 0);
  CHECK(run_limited(RLIMIT_AS, kLimit, train + "--steps 2 --resume") == 0);
  check_text(contents_of(path() / ".err"), {"resuming from step 1"});
}
#endif

}  // namespace
}  // namespace lazuli::testing
