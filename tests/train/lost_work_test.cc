// However a run of fit() ends, neither its own work nor that of an earlier run is lost.
#include <stdexcept>

#include "lazuli/tests/train/small_problems.h"

namespace lazuli::testing {
namespace {

using Names = std::vector<std::string>;

/// Runs of a follower, whose weight after each step is that step's sample.
struct FollowerRuns : Folder {
  FitOptions options = {.batch = 1, .shuffle = false, .checkpoint = path() / "run.safetensors"};

  absl::Status run(const std::vector<float>& samples) const {
    Trainer trainer = follower(0.5);
    return fit(trainer, {{"x", floats({std::ssize(samples)}, samples)}}, options);
  }

  double weight_in(const std::string& name) const {
    return must(load_arrays(path() / (name + ".safetensors"))).at("w").at(0);
  }
};

TEST_CASE_FIXTURE(FollowerRuns, "a run that fails saves its last good step") {
  SUBCASE("a NaN in the last step") {
    check_error(run({1, 2, 3, kNan}), {"step 4", "not finite", "Step 3 is saved in", "run.safetensors"});
  }
  SUBCASE("an error of on_step") {
    options.on_step = [](const Progress& now) {
      return now.step == 3 ? absl::InternalError("oops") : absl::OkStatus();
    };
    check_error(run({1, 2, 3, 4}), {"oops", "Step 3 is saved"});
  }
  SUBCASE("an exception") {
    options.on_step = [](const Progress& now) { return now.step == 3 ? throw std::bad_alloc() : absl::OkStatus(); };
    CHECK_THROWS_AS(run({1, 2, 3, 4}).IgnoreError(), std::bad_alloc);
  }
  SUBCASE("a best checkpoint that can no longer be written") {
    std::filesystem::create_directory(path() / "gone");
    options.best = path() / "gone/best.safetensors";
    options.validation = Arrays{{"x", filled({1}, 5)}};
    options.validate_every = 3;
    options.on_step = [&](const Progress&) { return std::filesystem::remove(path() / "gone"), absl::OkStatus(); };
    check_error(run({1, 2, 3, 4}), {"best.safetensors", "Step 3 is saved"});
  }
  CHECK(weight_in("run") == 3);
  CHECK(files_in(*this) == Names{"run.safetensors"});
}

TEST_CASE("a run that meets a bad label is saved as one that ends before it") {
  const Folder folder;
  const Arrays data = classifier_data(40);
  data.at("label").set(39, 77);
  FitOptions options = {.batch = 8, .shuffle = false, .checkpoint = folder / "failed.safetensors"};
  Trainer failed = classifier_trainer();
  check_error(fit(failed, data, options), {"step 5", "row 39", "77", "Step 4 is saved"});
  options.steps = 4;
  options.checkpoint = folder / "short.safetensors";
  Trainer shorter = classifier_trainer();
  must(fit(shorter, data, options));
  CHECK(contents_of(folder / "failed.safetensors") == contents_of(folder / "short.safetensors"));
}

TEST_CASE_FIXTURE(FollowerRuns, "a run that diverges also keeps the checkpoint from before") {
  options.checkpoint_every = 2;
  check_error(run({1, 2, 1e18, kInf}), {"Step 3 is saved in", "and step 2 in", "run-2.safetensors"});
  CHECK(weight_in("run") == 1e18F);
  CHECK(weight_in("run-2") == 2);
}

TEST_CASE_FIXTURE(FollowerRuns, "a run is saved when its time has come") {
  CHECK(FitOptions().checkpoint_seconds <= 180);
  std::vector<bool> was_saved;
  options.on_step = [&](const Progress&) {
    was_saved.push_back(std::filesystem::exists(options.checkpoint));
    return absl::OkStatus();
  };
  SUBCASE("after the first step") {
    options.checkpoint_seconds = 0;
    must(run({1, 2}));
    CHECK(was_saved == std::vector{false, true});
  }
  SUBCASE("not before the end") {
    options.checkpoint_seconds = kInf;
    must(run({1, 2}));
    CHECK(was_saved == std::vector{false, false});
  }
  options.checkpoint_seconds = -1;
  check_error(run({1}), {"checkpoint_seconds"});
}

TEST_CASE_FIXTURE(FollowerRuns, "a new run keeps the files of earlier ones, unless it only repeats them") {
  options.best = path() / "best.safetensors";
  options.validation = Arrays{{"x", filled({1}, 5)}};
  options.validate_every = options.checkpoint_every = options.keep = 1;
  must(run({4, 9}));
  const Names first = {"best.safetensors", "run-2.safetensors", "run.safetensors"};
  CHECK(files_in(*this) == first);
  must(run({4, 9}));
  CHECK(files_in(*this) == first);

  Names reported;
  options.on_kept = [&](const auto& /*place*/, const std::filesystem::path& kept) { reported.push_back(kept.stem()); };
  must(run({1, 2}));
  CHECK(reported == Names{"best-replaced", "run-replaced", "run-2-replaced"});
  must(run({7}));
  const std::map<std::string, double> expected = {{"run", 7},   {"run-replaced", 9},   {"run-replaced-2", 2},
                                                  {"best", 7},  {"best-replaced", 4},  {"best-replaced-2", 2},
                                                  {"run-2", 2}, {"run-2-replaced", 9}, {"run-1", 7}};
  for (const auto& [name, weight] : expected) CHECK(weight_in(name) == weight);
  CHECK(files_in(*this).size() == expected.size());

  options.overwrite = true;
  must(run({8}));
  CHECK(weight_in("run") == 8);
  CHECK(files_in(*this).size() == expected.size());
}

TEST_CASE_FIXTURE(FollowerRuns, "an earlier run's best does not pass for that of a run which is resumed") {
  options.best = path() / "best.safetensors";
  options.validation = Arrays{{"x", filled({1}, 5)}};
  must(run({5}));
  options.should_stop = [] { return true; };
  check_error(run({1, 2}), {"stopped after step 1"});
  options.should_stop = nullptr;
  options.resume = true;
  must(run({1, 2}));
  CHECK(weight_in("best") == 2);
  CHECK(weight_in("best-replaced") == 5);
}

TEST_CASE_FIXTURE(FollowerRuns, "a later call of fit replaces its trainer's own checkpoint, and keeps another's") {
  must(run({9}));
  Trainer trainer = follower(0.5);
  const Arrays data = {{"x", floats({3}, {1, 2, 3})}};
  must(fit(trainer, data, {.batch = 1, .steps = 1, .shuffle = false}));
  for (const int steps : {2, 3}) {
    options.steps = steps;
    must(fit(trainer, data, options));
  }
  CHECK(files_in(*this) == Names{"run-replaced.safetensors", "run.safetensors"});
  CHECK(weight_in("run-replaced") == 9);
}

TEST_CASE_FIXTURE(FollowerRuns, "a run keeps what another has saved to the same path meanwhile") {
  const FitOptions other = options;
  options.checkpoint_every = 1;
  options.on_step = [&](const Progress& now) {
    Trainer trainer = follower(0.5);
    return now.step == 2 ? fit(trainer, {{"x", filled({1}, 9)}}, other) : absl::OkStatus();
  };
  must(run({1, 2}));
  CHECK(weight_in("run") == 2);
  CHECK(weight_in("run-replaced-2") == 9);
}

TEST_CASE_FIXTURE(FollowerRuns, "a resumed run keeps the best of a run with other settings when it beats it") {
  options.validation = Arrays{{"x", filled({1}, 5)}};
  options.best = path() / "best.safetensors";
  must(run({7}));
  options.best.clear();
  options.steps = 1;
  must(run({1, 6}));
  options.best = path() / "best.safetensors";
  options.steps = 2;
  options.resume = true;
  must(run({1, 6}));
  CHECK(weight_in("best") == 6);
  CHECK(weight_in("best-replaced") == 7);
}

TEST_CASE_FIXTURE(FollowerRuns, "a resumed run removes no numbered checkpoint of another run") {
  options.steps = 1;
  options.resume = true;
  must(run({1, 2}));
  write("run-1.safetensors", "someone else's");
  options.steps = 2;
  options.checkpoint_every = options.keep = 1;
  must(run({1, 2}));
  CHECK(contents_of(path() / "run-1.safetensors") == "someone else's");
}

TEST_CASE_FIXTURE(FollowerRuns, "a run whose last validation loss is NaN is saved, and fails") {
  SUBCASE("with a best") { options.best = path() / "best.safetensors"; }
  SUBCASE("without") {}
  options.validation = Arrays{{"x", filled({1}, kNan)}};
  options.resume = true;
  for (int attempt = 0; attempt < 2; ++attempt) check_error(run({1, 2}), {"validation data", "nan", "after step 2"});
  CHECK(weight_in("run") == 2);
}

TEST_CASE_FIXTURE(FollowerRuns, "a run of no steps has a best checkpoint too") {
  options.best = path() / "best.safetensors";
  options.validation = Arrays{{"x", filled({1}, 5)}};
  options.steps = 0;
  must(run({1}));
  CHECK(weight_in("best") == 0);
}

TEST_CASE("weights that could not be saved are refused before the first step") {
  const Folder folder;
  Trainer trainer = must(Trainer::create(squares(), on_cpu().device, AdamW()));
  must(trainer.parameters().set("unused", std::vector{kNan}));
  check_error(fit(trainer, {{"x", two_samples()}}, {.checkpoint = folder / "run.safetensors"}),
              {"\"unused\"", "not finite"});
  CHECK(trainer.steps() == 0);
  CHECK(files_in(folder).empty());
}

}  // namespace
}  // namespace lazuli::testing
