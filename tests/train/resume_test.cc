#include "lazuli/io/arrays/safetensors.h"
#include "lazuli/io/arrays/safetensors_reader.h"
#include "lazuli/tests/train/small_problems.h"

namespace lazuli::testing {
namespace {

FitOptions resumable(const std::filesystem::path& checkpoint, int64_t steps) {
  return {.batch = 16, .steps = steps, .checkpoint = checkpoint, .resume = true};
}

TEST_CASE("a run that was broken off resumes to the same bits") {
  for (const Optimizer& optimizer : std::vector<Optimizer>{AdamW(), Sgd(), Ranger()}) {
    const Folder folder;
    const Arrays data = classifier_data(50);
    std::vector<int64_t> steps;
    const auto run = [&](const char* name, int64_t last_step, const absl::Status& end) {
      Trainer trainer = classifier_trainer(optimizer);
      FitOptions options = resumable(folder / name, 14);
      options.checkpoint_every = 3;
      options.on_step = [&](const Progress& progress) {
        steps.push_back(progress.step);
        return progress.step == last_step ? end : trainer.set_rate(0.9 * trainer.rate());
      };
      steps.clear();
      return fit(trainer, data, options);
    };
    must(run("whole.safetensors", 0, {}));
    check_error(run("broken.safetensors", 8, absl::AbortedError("crash")), {"crash"});
    // As after a kill, the run goes on from the periodic checkpoint.
    std::filesystem::rename(folder / "broken-6.safetensors", folder / "broken.safetensors");
    must(run("broken.safetensors", 0, {}));
    CHECK(steps.front() == 7);
    CHECK(contents_of(folder / "broken.safetensors") == contents_of(folder / "whole.safetensors"));

    check_error(run("stopped.safetensors", 8, absl::CancelledError("stop")), {"stop"});
    must(run("stopped.safetensors", 0, {}));
    CHECK(steps.front() == 9);
  }
}

TEST_CASE("resuming another run says what differs, and keeps the checkpoint") {
  const Folder folder;
  const FitOptions options = resumable(folder / "run.safetensors", 2);
  const Arrays data = classifier_data(50);
  const auto resume = [&](Trainer trainer, const Arrays& other, const std::function<void(FitOptions&)>& change = {}) {
    FitOptions changed = options;
    if (change) change(changed);
    return fit(trainer, other, changed);
  };
  must(resume(classifier_trainer(), data));
  const std::string saved = contents_of(options.checkpoint);
  check_error(resume(classifier_trainer(AdamW(), 9), data), {"run.safetensors", "graph differs", "[4,8]", "[4,9]"});
  check_error(resume(classifier_trainer(Sgd()), data), {"optimizer", "adamw", "sgd"});
  check_error(resume(classifier_trainer(AdamW{.beta1 = 0.8}), data), {"beta1", "0.9", "0.8", "rate", "0.02", "0.001"});
  check_error(resume(classifier_trainer(), classifier_data(51)), {"data differs", "50 samples", "51 samples"});
  check_error(resume(classifier_trainer(), classifier_data(50, 4, 3, 2)), {"data differs", "fingerprint"});
  check_error(resume(classifier_trainer(), data, [](FitOptions& o) { o.batch = 8; }), {"batch differs", "16", "8"});
  check_error(resume(classifier_trainer(), data, [](FitOptions& o) { o.seed = 3; }), {"seed 0", "seed 3"});
  check_error(resume(classifier_trainer(), data, [](FitOptions& o) { o.schedule = {Schedule::Kind::kCosine}; }),
              {"schedule", "constant", "cosine to 0 over 2 steps"});
  CHECK(contents_of(options.checkpoint) == saved);

  const Trainer trainer = classifier_trainer();
  must(save_graph(options.checkpoint, trainer.graph(), trainer.parameters()));
  check_error(resume(classifier_trainer(), data), {"no training state"});
}

TEST_CASE("an optimiser's constant may be named like another setting") {
  const Folder folder;
  const auto resume = [&](double rate, double constant) {
    Optimizer optimizer = Sgd{.rate = rate};
    optimizer.constants["rate"] = constant;
    Trainer trainer = classifier_trainer(optimizer);
    return fit(trainer, classifier_data(50), resumable(folder / "run.safetensors", 2));
  };
  must(resume(0.5, 3));
  check_error(resume(0.25, 3), {": rate differs", "0.5", "0.25"});
  check_error(resume(0.5, 4), {"optimizer.rate differs"});
}

TEST_CASE("a trainer's seed decides its initial weights, and stays when changes are allowed") {
  const Graph graph = small_classifier();
  const Device& device = on_cpu().device;
  Trainer trainer = must(Trainer::create(graph, device, Sgd(), {.seed = 7}));
  CHECK(same_bits(must(trainer.parameters().get_all()), must(must(Parameters::create(graph, device, 7)).get_all())));
  const Folder folder;
  must(must(Trainer::create(graph, device, Sgd(), {.seed = 3})).save(folder / "c.safetensors"));
  must(trainer.restore_with_changes(folder / "c.safetensors"));
  CHECK(trainer.options().seed == 7);
  must(trainer.restore(folder / "c.safetensors"));
  CHECK(trainer.options().seed == 3);
}

TEST_CASE("allow_changes keeps the weights and the step, and takes the new rate and data") {
  const Folder folder;
  FitOptions options = {
      .batch = 1, .steps = 1, .shuffle = false, .checkpoint = folder / "run.safetensors", .resume = true};
  Trainer first = follower(0.5);
  must(fit(first, {{"x", floats({2}, {4, 100})}}, options));
  options.steps = 2;
  options.allow_changes = true;
  Trainer second = follower(0.25);
  must(fit(second, {{"x", floats({2}, {8, 100})}}, options));
  check_values(must(second.parameters().get("w")), {6});
}

TEST_CASE("epochs count passes over the data, whatever batches they were made in") {
  const Folder folder;
  const auto steps_after = [&](FitOptions options) {
    options.checkpoint = folder / "run.safetensors";
    options.resume = options.allow_changes = true;
    Trainer trainer = follower(0.1);
    must(fit(trainer, {{"x", filled({10}, 1)}}, options));
    return trainer.steps();
  };
  CHECK(steps_after({.batch = 1, .steps = 14}) == 14);
  CHECK(steps_after({.batch = 5, .epochs = 3}) == 14 + 2 + 2);
  CHECK(steps_after({.batch = 10, .epochs = 4, .seed = 1}) == 19);
  CHECK(steps_after({.batch = 1, .epochs = 2, .seed = 1}) == 19);
}

TEST_CASE("a parameter that was frozen starts its state afresh") {
  const Folder folder;
  const std::filesystem::path path = folder / "run.safetensors";
  Trainer frozen = must(Trainer::create(squares(), on_cpu().device, Ranger{.rate = 0}, {.parameters = {"unused"}}));
  must(frozen.bind("x", two_samples()));
  must(frozen.step());
  must(frozen.save(path));
  Trainer trainer = must(Trainer::create(squares(), on_cpu().device, Ranger{.rate = 0}));
  check_error(trainer.restore(path), {"lazuli.moment1.w"});
  must(trainer.restore_with_changes(path));
  must(trainer.save(path));
  must(trainer.restore_with_changes(path));
  must(trainer.bind("x", two_samples()));
  for (int step = 0; step < 7; ++step) must(trainer.step());
  check_values(must(trainer.parameters().get("w")), {1, -2, 0.5}, 0);
}

TEST_CASE("a stop breaks validation off, and resuming makes up for it") {
  const Folder folder;
  const Arrays data = {{"x", floats({3}, {5, 9, 20})}};
  FitOptions options = {.batch = 1,
                        .shuffle = false,
                        .validation = Arrays{{"x", filled({100}, 5)}},
                        .validate_every = 1,
                        .checkpoint = folder / "run.safetensors",
                        .best = folder / "best.safetensors",
                        .resume = true};
  int asked = 0;
  options.should_stop = [&] { return ++asked > 3; };
  Trainer stopped = follower(0.5);
  check_error(fit(stopped, data, options), {"stopped after step 1 of 3"});
  CHECK(asked == 5);
  options.should_stop = nullptr;
  Trainer resumed = follower(0.5);
  must(fit(resumed, data, options));
  check_values(must(load_arrays(options.best)).at("w"), {5});
}

TEST_CASE("a second call goes on where the first left off") {
  const Arrays data = {{"x", floats({3}, {1, 2, 3})}};
  Trainer trainer = follower(0.5);
  for (const int step : {1, 2, 3}) {
    must(fit(trainer, data, {.batch = 1, .steps = step, .shuffle = false}));
    check_values(must(trainer.parameters().get("w")), {static_cast<double>(step)});
  }
}

TEST_CASE("the last numbered checkpoints stay, and the best survives a resume") {
  const Folder folder;
  // Each step takes w to its sample, and the best is the nearest to 5.
  const Arrays data = {{"x", floats({8}, {1, 3, 5.5, 9, 7, 6, 20, 30})}};
  FitOptions options = {.batch = 1,
                        .shuffle = false,
                        .validation = Arrays{{"x", filled({1}, 5)}},
                        .validate_every = 1,
                        .checkpoint = folder / "run.safetensors",
                        .checkpoint_every = 2,
                        .keep = 2,
                        .best = folder / "best.safetensors",
                        .resume = true};
  for (const int steps : {4, 8}) {
    options.steps = steps;
    Trainer trainer = follower(0.5);
    must(fit(trainer, data, options));
  }
  CHECK(files_in(folder) ==
        std::vector<std::string>{"best.safetensors", "run-6.safetensors", "run-8.safetensors", "run.safetensors"});
  check_values(must(load_arrays(folder / "best.safetensors")).at("w"), {5.5});
  check_values(must(load_arrays(folder / "run-6.safetensors")).at("w"), {6});

  // Going back to an earlier checkpoint keeps the best, and other validation data is no judge of it.
  std::filesystem::copy_file(folder / "run-6.safetensors", options.checkpoint,
                             std::filesystem::copy_options::overwrite_existing);
  Trainer earlier = follower(0.5);
  must(fit(earlier, data, options));
  check_values(must(load_arrays(folder / "best.safetensors")).at("w"), {5.5});
  options.validation = data;
  check_error(fit(earlier, data, options), {"best.safetensors", "validation data"});

  options.best = folder / "." / "run.safetensors";
  Trainer trainer = follower(0.5);
  check_error(fit(trainer, data, options), {"both"});
}

TEST_CASE("a checkpoint that another tool has saved in doubles restores, or changes nothing") {
  const Folder folder;
  const std::filesystem::path path = folder / "run.safetensors";
  constexpr int64_t kCount = 100'000;  // More than one chunk.
  Graph graph;
  graph.set_loss(graph.parameter("a", {1}) + graph.parameter("w", {kCount}));
  Trainer trainer = must(Trainer::create(graph, on_any().device, Sgd{.momentum = 0}));
  must(trainer.save(path));
  SafetensorsContents contents = {.metadata = must(SafetensorsReader::open(path)).header().metadata};
  const Array weights = converted(random_floats({kCount}, 1), DType::kF64);
  contents.add("a", filled({1}, 7));
  contents.add("w", weights);

  const double last = weights.at(kCount - 1);
  weights.set(kCount - 1, 1e300);
  must(write_safetensors(path, contents));
  check_error(trainer.restore(path), {"\"w\"", "1e+300"});
  check_values(must(trainer.parameters().get("a")), {0});

  weights.set(kCount - 1, last);
  must(write_safetensors(path, contents));
  must(trainer.restore(path));
  check_values(must(trainer.parameters().get("w")), values_of(weights), 0);

  std::string damaged = contents_of(path);
  damaged[damaged.size() - 8] ^= 1;
  check_error(trainer.restore(folder.write("damaged.safetensors", damaged)), {"checksum"});
}

TEST_CASE("a checkpoint keeps a loop's notes") {
  const Folder folder;
  Trainer saved = follower(1);
  saved.notes()["episode"] = "17";
  must(saved.save(folder / "run.safetensors"));
  Trainer restored = follower(1);
  restored.notes()["stale"] = "1";
  must(restored.restore(folder / "run.safetensors"));
  CHECK(restored.notes() == Trainer::Texts{{"episode", "17"}});
}

TEST_CASE("weights load by name, and a wrong shape sets none") {
  const Folder folder;
  const Parameters parameters = must(Parameters::create(squares(), on_cpu().device));
  const auto load = [&](const Arrays& arrays) {
    must(save_arrays(folder / "other.safetensors", arrays));
    return load_weights(folder / "other.safetensors", parameters);
  };
  check_error(load({{"unused", filled({1}, 7)}, {"w", filled({2}, 7)}}), {"other.safetensors", "\"w\"", "[2]"});
  check_error(load({{"v", filled({3}, 7)}}), {"none of its tensors"});
  CHECK(must(load({{"w", filled({3}, 7)}, {"v", filled({1}, 0)}})) == std::vector<std::string>{"target", "unused"});
  check_values(must(parameters.get("w")), {7, 7, 7});
  check_values(must(parameters.get("unused")), {1});
}

}  // namespace
}  // namespace lazuli::testing
