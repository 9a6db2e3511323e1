#include <algorithm>
#include <numeric>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

using Batches = std::vector<std::vector<double>>;

/// The loss is x * w, where w starts at 1.
Graph scaled_input() {
  Graph graph;
  graph.set_loss(graph.input("x", {kBatch}) * graph.parameter("w", {}, Init::constant(1)));
  return graph;
}

Arrays numbers_below(int count) {
  std::vector<float> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  return {{"x", floats({count}, numbers)}};
}

/// The samples of each step, out of 0 to 9.
Batches batches_of(FitOptions options) {
  Trainer trainer = must(Trainer::create(scaled_input(), on_any().device, Sgd(), {.outputs = {"x"}}));
  Batches batches;
  options.on_step = [&](const Progress&) {
    batches.push_back(values_of(must(trainer.read("x"))));
    return absl::OkStatus();
  };
  must(fit(trainer, numbers_below(10), options));
  return batches;
}

Trainer classifier_trainer(const Optimizer& optimizer = AdamW{.rate = 0.02}, int64_t hidden = 8) {
  return must(Trainer::create(small_classifier(4, hidden), on_any().device, optimizer));
}

TEST_CASE("without shuffling, epochs follow the data and keep their short last batch") {
  CHECK(batches_of({.batch = 4, .steps = 4, .shuffle = false}) ==
        Batches{{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9}, {0, 1, 2, 3}});
  CHECK(batches_of({.batch = 4, .epochs = 2}).size() == 6);
}

TEST_CASE("each epoch is a new permutation, which the seed decides") {
  const Batches epochs = batches_of({.batch = 10, .epochs = 2, .seed = 7});
  for (const std::vector<double>& epoch : epochs) {
    CHECK(std::ranges::is_permutation(epoch, values_of(numbers_below(10).at("x"))));
  }
  CHECK(epochs[0] != epochs[1]);
  CHECK(epochs == batches_of({.batch = 10, .epochs = 2, .seed = 7}));
  CHECK(epochs != batches_of({.batch = 10, .epochs = 2, .seed = 8}));
}

TEST_CASE("validation follows each epoch and the last step, and weighs a short batch by its size") {
  Trainer trainer = must(Trainer::create(scaled_input(), on_any().device, Sgd{.rate = 0}));
  std::vector<int64_t> validated;
  const auto on_step = [&](const Progress& progress) {
    if (progress.validation_loss) validated.push_back(progress.step);
    CHECK(progress.validation_loss.value_or(2) == doctest::Approx(2));  // The mean of 0 to 4.
    CHECK(progress.epoch == (progress.step + 2) / 3);
    return absl::OkStatus();
  };
  must(fit(trainer, numbers_below(10), {.batch = 4, .steps = 7, .validation = numbers_below(5), .on_step = on_step}));
  CHECK(validated == std::vector<int64_t>{3, 6, 7});
}

TEST_CASE("a classifier learns") {
  Trainer trainer = classifier_trainer();
  double validation_loss = 0;
  const auto on_step = [&](const Progress& progress) {
    validation_loss = progress.validation_loss.value_or(validation_loss);
    return absl::OkStatus();
  };
  must(fit(trainer, classifier_data(1000),
           {.batch = 50, .epochs = 20, .validation = classifier_data(200, 4, 3, 2), .on_step = on_step}));
  CHECK(validation_loss > 0);
  CHECK(validation_loss < 0.15);  // Guessing gives 1.1.
}

TEST_CASE("a run that was broken off resumes to the same bits") {
  for (const Optimizer& optimizer : {Optimizer(AdamW()), Optimizer(Sgd())}) {
    const Folder folder;
    const Arrays data = classifier_data(50);
    FitOptions options = {.batch = 16, .steps = 11, .checkpoint = folder / "whole.safetensors", .resume = true};
    Trainer whole = classifier_trainer(optimizer);
    must(fit(whole, data, options));

    options.checkpoint = folder / "broken.safetensors";
    options.checkpoint_every = 3;
    options.on_step = [](const Progress& at) { return at.step == 7 ? absl::AbortedError("stop") : absl::OkStatus(); };
    Trainer broken = classifier_trainer(optimizer);
    check_error(fit(broken, data, options), {"stop"});

    std::vector<int64_t> steps;
    options.on_step = [&](const Progress& progress) {
      steps.push_back(progress.step);
      return absl::OkStatus();
    };
    Trainer resumed = classifier_trainer(optimizer);
    must(fit(resumed, data, options));
    CHECK(steps == std::vector<int64_t>{7, 8, 9, 10, 11});
    CHECK(contents_of(options.checkpoint) == contents_of(folder / "whole.safetensors"));
  }
}

TEST_CASE("resuming another run says what differs, and keeps the checkpoint") {
  const Folder folder;
  const FitOptions options = {.batch = 16, .steps = 2, .checkpoint = folder / "run.safetensors", .resume = true};
  const auto resume = [&](Trainer trainer, int64_t samples, const std::function<void(FitOptions&)>& change = {}) {
    FitOptions changed = options;
    if (change) change(changed);
    return fit(trainer, classifier_data(samples), changed);
  };
  must(resume(classifier_trainer(), 50));
  const std::string saved = contents_of(options.checkpoint);
  check_error(resume(classifier_trainer(AdamW(), 9), 50), {"run.safetensors", "graph differs", "[4,8]", "[4,9]"});
  check_error(resume(classifier_trainer(Sgd()), 50), {"optimizer", "adamw", "sgd"});
  check_error(resume(classifier_trainer(), 51), {"samples", "50", "51"});
  check_error(resume(classifier_trainer(), 50, [](FitOptions& o) { o.batch = 8; }), {"batch", "16", "8"});
  check_error(resume(classifier_trainer(), 50, [](FitOptions& o) { o.seed = 3; }), {"seed 0", "seed 3"});
  CHECK(contents_of(options.checkpoint) == saved);

  const Trainer trainer = classifier_trainer();
  must(save_graph(options.checkpoint, trainer.graph(), trainer.parameters()));
  check_error(resume(classifier_trainer(), 50), {"no training state"});
}

TEST_CASE("a bad index is named by its row in the data, shuffled or not") {
  const Arrays data = classifier_data(50);
  data.at("label").values<int32_t>()[37] = 3;
  for (const bool shuffle : {true, false}) {
    Trainer trainer = classifier_trainer();
    check_error(fit(trainer, data, {.batch = 8, .shuffle = shuffle}), {"\"label\"", "row 37", "3"});
  }
  Trainer trainer = classifier_trainer();
  check_error(fit(trainer, classifier_data(8), {.batch = 8, .validation = data}), {"validation data", "row 37"});
}

TEST_CASE("bad data and options are refused before the first step") {
  const Folder folder;
  Trainer trainer = classifier_trainer();
  const Arrays data = classifier_data(4);
  check_error(fit(trainer, {{"x", data.at("x")}}), {"training data", "\"label\""});
  check_error(fit(trainer, classifier_data(0)), {"no samples"});
  check_error(fit(trainer, {{"x", data.at("x")}, {"label", ints({1}, {0})}}), {"mismatched batch sizes"});
  check_error(fit(trainer, data, {.validation = classifier_data(4, 5)}), {"validation data", "[4, 5]"});
  check_error(fit(trainer, data, {.batch = 0}), {"batch size"});
  check_error(fit(trainer, data, {.resume = true}), {"checkpoint path"});
  check_error(fit(trainer, data, {.checkpoint = folder / "missing/run.safetensors"}), {"missing"});
  CHECK(trainer.steps() == 0);
}

}  // namespace
}  // namespace lazuli::testing
