#include <algorithm>
#include <numeric>

#include "lazuli/tests/train/small_problems.h"

namespace lazuli::testing {
namespace {

using Steps = std::vector<std::vector<double>>;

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
Steps batches_of(FitOptions options) {
  Trainer trainer = must(Trainer::create(scaled_input(), on_any().device, Sgd(), {.outputs = {"x"}}));
  Steps batches;
  options.on_step = [&](const Progress&) {
    batches.push_back(values_of(must(trainer.read("x"))));
    return absl::OkStatus();
  };
  must(fit(trainer, numbers_below(10), options));
  return batches;
}

TEST_CASE("without shuffling, epochs follow the data and keep their short last batch") {
  CHECK(batches_of({.batch = 4, .steps = 4, .shuffle = false}) ==
        Steps{{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9}, {0, 1, 2, 3}});
  CHECK(batches_of({.batch = 4, .epochs = 2}).size() == 6);
}

TEST_CASE("each epoch is a new permutation, which the seed decides") {
  const Steps epochs = batches_of({.batch = 10, .epochs = 2, .seed = 7});
  REQUIRE(epochs.size() == 2);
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

TEST_CASE("a schedule sets each step's rate, and validate_every takes the place of epochs") {
  Trainer trainer = must(Trainer::create(scaled_input(), on_any().device, Sgd{.rate = 1, .momentum = 0}));
  std::vector<double> validation_losses;
  const auto on_step = [&](const Progress& progress) {
    if (progress.validation_loss) validation_losses.push_back(*progress.validation_loss);
    return absl::OkStatus();
  };
  const Arrays ones = {{"x", filled({1}, 1)}};
  must(fit(trainer, ones,
           {.steps = 4,
            .schedule = {{Schedule::Kind::kLinear}},
            .validation = ones,
            .validate_every = 3,
            .on_step = on_step}));
  CHECK(validation_losses == std::vector<double>{1 - 1 - 0.75 - 0.5, 1 - 1 - 0.75 - 0.5 - 0.25});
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
