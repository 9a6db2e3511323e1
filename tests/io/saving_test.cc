// A file is written whole or not at all.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "lazuli/base/platform/file.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

namespace fs = std::filesystem;

const Arrays& old_arrays() {
  static const Arrays arrays = {{"x", floats({2}, {1, 2})}};
  return arrays;
}

/// Saves 400 kB in a child process that may write only half of that. SIGXFSZ then kills it halfway; if that signal is
/// ignored, the write fails as on a full disk. Returns the wait status, in which exit code 1 is a proper error.
int save_with_little_room(const fs::path& path, bool survive) {
  const Arrays large = {{"x", filled({100'000}, 3)}};
  const pid_t child = fork();
  if (child == 0) {
    const rlimit size = {200'000, 200'000};
    const rlimit no_core = {0, 0};
    setrlimit(RLIMIT_FSIZE, &size);
    setrlimit(RLIMIT_CORE, &no_core);
    std::signal(SIGXFSZ, survive ? SIG_IGN : SIG_DFL);
    _exit(count_of(path.string() + ": cannot write", save_arrays(path, large).ToString()));
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

TEST_CASE("the old file survives a full disk, and a kill halfway") {
  const Folder folder;
  const fs::path path = folder / "data.safetensors";
  must(save_arrays(path, old_arrays()));

  CHECK(WEXITSTATUS(save_with_little_room(path, /*survive=*/true)) == 1);
  CHECK(same_bits(must(load_arrays(path)), old_arrays()));
  CHECK(std::distance(fs::directory_iterator(folder.path()), {}) == 1);

  CHECK(WTERMSIG(save_with_little_room(path, /*survive=*/false)) == SIGXFSZ);
  CHECK(same_bits(must(load_arrays(path)), old_arrays()));
  must(check_output_path(path, OutputFormat::kSafetensors));
  CHECK(files_in(folder) == std::vector<std::string>{"data.safetensors"});
}

TEST_CASE("temporary files that no process holds are removed, and nothing else") {
  const Folder folder;
  for (const char* name : {".lazuli-0000dead.tmp", ".lazuli-000011fe.tmp", "mine.tmp"}) folder.write(name, "half");
  platform::File in_use;
  REQUIRE(!in_use.open(folder / ".lazuli-000011fe.tmp", platform::File::Mode::kLock));
  REQUIRE(in_use.try_lock());
  must(check_output_path(folder / "next.safetensors", OutputFormat::kSafetensors));
  CHECK(files_in(folder) == std::vector<std::string>{".lazuli-000011fe.tmp", "mine.tmp"});
}

TEST_CASE("a name that promises another format is refused") {
  const Folder folder;
  for (const std::string name : {"a.onnx", "a.ONNX", "a.pt", "a.csv", "a.npz"})
    check_error(save_arrays(folder / name, old_arrays()), {name, "safetensors"});
  check_error(save_graph(folder / "a.onnx", small_classifier()), {"a.onnx", "JSON"});
  CHECK(files_in(folder).empty());
  for (const char* name : {"a.bin", "a.ckpt", "a"}) must(save_arrays(folder / name, old_arrays()));
}

TEST_CASE("a graph can be saved over the file that it was loaded from") {
  const Folder folder;
  const Graph graph = small_classifier();
  const Parameters parameters = must(Parameters::create(graph, on_cpu().device, 7));
  must(save_graph(folder / "g", graph, parameters));
  const Graph loaded = must(load_graph(folder / "g"));
  must(save_graph(folder / "g", loaded, must(Parameters::create(loaded, on_cpu().device))));
  for (const Graph& version : {loaded, must(load_graph(folder / "g"))}) {
    CHECK(same_bits(must(must(Parameters::create(version, on_cpu().device)).get_all()), must(parameters.get_all())));
  }
}

TEST_CASE("links and permissions are kept, and only regular files are replaced") {
  const Folder folder;
  fs::permissions(folder.write("real", "old"), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("real", folder / "link");
  must(save_arrays(folder / "link", old_arrays()));
  CHECK(fs::is_symlink(folder / "link"));
  CHECK(fs::status(folder / "real").permissions() == (fs::perms::owner_read | fs::perms::owner_write));
  CHECK(same_bits(must(load_arrays(folder / "real")), old_arrays()));
  check_error(save_arrays(folder.path(), old_arrays()), {"not a regular file"});
  check_error(save_arrays(folder / "missing/out", old_arrays()), {"missing/out", "No such file"});
}

}  // namespace
}  // namespace lazuli::testing
