// Release 1 wrote the files in format-1/, results included. They are never written again: if a test here fails, mend
// the library, or give it a migration.
#include <absl/strings/str_split.h>

#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

struct FormatOne : Workspace {
  FormatOne() {
    std::filesystem::copy(LAZULI_SOURCE_FOLDER "/tests/compatibility/format-1", path(),
                          std::filesystem::copy_options::overwrite_existing | std::filesystem::copy_options::recursive);
  }

  void check_same(const std::string& found_file, const std::string& expected_file) const {
    const Arrays found = must(load_arrays(path() / found_file));
    for (const auto& [name, expected] : must(load_arrays(path() / expected_file))) {
      INFO(name);
      check_values(found.at(name), values_of(expected), 1e-4);
    }
  }
};

TEST_CASE_FIXTURE(FormatOne, "a graph of every operation gives its results, from both forms") {
  for (const std::string graph : {"graph.json", "graph.safetensors"}) {
    output_of("run " + graph + " --data inputs.safetensors --out found.safetensors");
    check_same("found.safetensors", "outputs.safetensors");
    output_of("run " + graph + " --data inputs.safetensors --grads --out found.safetensors");
    check_same("found.safetensors", "gradients.safetensors");
  }
}

TEST_CASE_FIXTURE(FormatOne,
                  "checkpoints from the middle of an epoch resume to the weights and state of an unbroken run") {
  const std::string arrays = "net.json --data samples.safetensors --batch 4 --seed 3 --warmup 8 ";
  const std::map<std::string, std::string> runs = {
      {"adamw", arrays + "--lr 0.01"},
      {"ranger", arrays + "--optimizer ranger --lr 0.1"},
      {"sgd", arrays + "--optimizer sgd --clip-norm 1"},
      {"chess", "chess.json --format binpack --data games.binpack --batch 32 --optimizer bullet-adamw"}};
  for (const auto& [name, flags] : runs) {
    output_of(absl::StrFormat("train %s --steps 12 --resume --out %s-5.safetensors", flags, name));
    check_text(contents_of(path() / ".err"), {"resuming from step 5"});
    check_same(name + "-5.safetensors", name + "-12.safetensors");
  }
}

TEST_CASE_FIXTURE(FormatOne, "a checkpoint refuses to resume with any changed setting") {
  const std::string train = "train net.json --data samples.safetensors --steps 12 --resume --out adamw-5.safetensors ";
  const std::map<std::string, std::string> changes = {
      {"batch", "--batch 3 --seed 3 --warmup 8 --lr 0.01"},
      {"order", "--batch 4 --seed 4 --warmup 8 --lr 0.01"},
      {"schedule", "--batch 4 --seed 3 --warmup 9 --lr 0.01"},
      {"rate", "--batch 4 --seed 3 --warmup 8 --lr 0.010000001"},
      {"clip_norm", "--batch 4 --seed 3 --warmup 8 --lr 0.01 --clip-norm 1"},
      {"parameters", "--batch 4 --seed 3 --warmup 8 --lr 0.01 --lr-factor '*=2'"}};
  for (const auto& [name, flags] : changes) check_fails(1, train + flags, {"cannot resume: " + name + " differs"});
}

TEST_CASE_FIXTURE(FormatOne, "each command keeps its flags") {
  for (const std::string& line :
       std::vector<std::string>(absl::StrSplit(contents_of(path() / "flags.txt"), '\n', absl::SkipEmpty()))) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(line, ": ");
    check_text(output_of(parts.first + " --help"), absl::StrSplit(parts.second, ' '));
  }
}

}  // namespace
}  // namespace lazuli::testing
