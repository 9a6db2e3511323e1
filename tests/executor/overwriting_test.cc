// No command destroys its own inputs, or a file that took work to make.
#include "lazuli/tests/support/workspace.h"

namespace lazuli::testing {
namespace {

/// It also has long.safetensors, long-best.safetensors and long.jsonl, from a run of 50 steps.
struct AfterLongRun : Workspace {
  const std::string train = "train line.json --data data.safetensors --valid data.safetensors ";
  const std::string to_same_files = "--out long.safetensors --best long-best.safetensors --log long.jsonl ";

  AfterLongRun() { output_of(train + to_same_files + "--steps 50"); }

  std::map<std::string, std::string> all_files() const {
    std::map<std::string, std::string> files;
    for (const std::string& name : files_in(*this)) {
      if (name != ".out" && name != ".err") files[name] = contents_of(path() / name);
    }
    return files;
  }

  void check_all_refused(const std::vector<std::string>& commands, const std::string& reason) const {
    const auto before = all_files();
    for (const std::string& command : commands) check_fails(1, command, {"would overwrite", reason});
    CHECK(all_files() == before);
  }
};

TEST_CASE_FIXTURE(AfterLongRun, "no output may be an input, by whatever path") {
  std::filesystem::create_symlink("data.safetensors", path() / "link");
  std::filesystem::create_hard_link(path() / "data.safetensors", path() / "twin");
  write("x.npy", "not read");
  write("weights.bin", "not read");
  const std::string run = "run long.safetensors --data data.safetensors --overwrite ";
  check_all_refused({run + "--out long.safetensors", run + "--out ./data.safetensors", run + "--out link",
                     run + "--out twin", run + "--input x=x.npy --out x.npy", train + "--out link --overwrite",
                     train + "--out long.safetensors --init long.safetensors",
                     train + "--out t.safetensors --init long.safetensors --best long.safetensors",
                     train + "--out t.safetensors --init t-20.safetensors --checkpoint-every 10 --keep 1",
                     train + "--out t.safetensors --log line.json", train + "--out t.safetensors --log t.safetensors",
                     "train long.safetensors --data data.safetensors --out long.safetensors",
                     "convert long.safetensors long.safetensors", "plot long.jsonl --out long.jsonl",
                     "chess import long.safetensors weights.bin --out long.safetensors"},
                    "this command needs");
  output_of("train long.safetensors --data data.safetensors --out long.safetensors --resume --steps 51");
}

TEST_CASE_FIXTURE(AfterLongRun,
                  "another checkpoint is not replaced by results, a log or a chart unless that is asked for") {
  const std::string run = "run line.json --data data.safetensors --out long.safetensors";
  check_all_refused(
      {run, train + "--out t.safetensors --log long.safetensors", "plot long.jsonl --out long.safetensors",
       "chess export long-best.safetensors --out long.safetensors --tensor w:f32"},
      "--overwrite");
  output_of(run + " --overwrite");
  check_values(tensor("long.safetensors", "y", {3}), {3, 5, 7});
}

TEST_CASE_FIXTURE(AfterLongRun, "short runs keep a long one's checkpoint, best and log") {
  auto before = all_files();
  output_of(train + to_same_files + "--steps 1");
  check_text(contents_of(path() / ".err"),
             {"long-replaced.safetensors", "long-best-replaced.safetensors", "long-replaced.jsonl"});
  output_of(train + to_same_files + "--steps 2");
  auto after = all_files();
  CHECK(after["long-replaced.safetensors"] == before["long.safetensors"]);
  CHECK(after["long-best-replaced.safetensors"] == before["long-best.safetensors"]);
  CHECK(after["long-replaced.jsonl"] == before["long.jsonl"]);
  CHECK(count_of("\n", after["long-replaced-2.jsonl"]) == 1);
  CHECK(count_of("\n", after["long.jsonl"]) == 2);

  output_of(train + to_same_files + "--steps 3 --overwrite");
  CHECK(all_files().size() == after.size());
  CHECK(count_of("\n", contents_of(path() / "long.jsonl")) == 3);
}

TEST_CASE_FIXTURE(AfterLongRun, "other files in the way are kept, but a command's own earlier results are not") {
  auto before = all_files();
  output_of("convert line.json long-best.safetensors");
  write("notes.txt", "my notes\n");
  output_of(train + "--out long.safetensors --resume --steps 51 --log notes.txt");
  must(save_arrays(path() / "weights.safetensors", {{"w", filled({}, 7)}}));
  for (const char* graph : {"line.json", "long.safetensors"})
    output_of(absl::StrFormat("run %s --data data.safetensors --out weights.safetensors", graph));
  output_of("plot long.jsonl --out chart.svg");
  output_of("plot notes.txt --out chart.svg");

  auto after = all_files();
  CHECK(after.at("long-best-replaced.safetensors") == before["long-best.safetensors"]);
  CHECK(after.at("notes-replaced.txt") == "my notes\n");
  check_values(tensor("weights-replaced.safetensors", "w", {}), {7});
  CHECK(after.size() == before.size() + 6);  // Those three, notes.txt, weights.safetensors and chart.svg.
}

TEST_CASE_FIXTURE(AfterLongRun, "a resumed run drops only the lines of a log that it repeats") {
  const std::string whole = contents_of(path() / "long.jsonl");
  const std::string resume = train + "--resume --log long.jsonl --steps 4 ";
  output_of(train + "--out other.safetensors --steps 3 --lr 0.1");
  output_of(resume + "--out other.safetensors --lr 0.1");
  CHECK(contents_of(path() / "long-replaced.jsonl") == whole);
  CHECK(count_of("\n", contents_of(path() / "long.jsonl")) == 4);

  write("long.jsonl", whole);
  std::filesystem::remove(path() / "long-replaced.jsonl");
  output_of(train + "--out same.safetensors --steps 3");
  output_of(resume + "--out same.safetensors");
  CHECK(count_of("\n", contents_of(path() / "long.jsonl")) == 4);
  CHECK_FALSE(std::filesystem::exists(path() / "long-replaced.jsonl"));
}

TEST_CASE_FIXTURE(Workspace, "a log to standard output is only appended to") {
  write("all.txt", "before\n");
  output_of("train line.json --data data.safetensors --out t.safetensors --log /dev/stdout >>all.txt");
  CHECK(contents_of(path() / "all.txt").starts_with("before\n{\"step\":1,"));
}

}  // namespace
}  // namespace lazuli::testing
