#include "lazuli/tests/train/small_problems.h"

namespace lazuli::testing {
namespace {

absl::StatusOr<Trainer> run_on(const Graph& graph, const Recipe& recipe) {
  return run_recipe(recipe, graph, must(Parameters::create(graph, on_any().device)));
}

Stage classifier_stage(int64_t steps, const Optimizer& optimizer = AdamW{.rate = 0.02}) {
  return {.data = classifier_data(50), .steps = steps, .batch = 8, .optimizer = optimizer};
}

Arrays weights_after(const Recipe& recipe) {
  return must(must(run_on(small_classifier(), recipe)).parameters().get_all());
}

TEST_CASE("stages that differ in nothing are one unbroken fit") {
  Trainer trainer = classifier_trainer(Ranger{.rate = 0.02});
  must(fit(trainer, classifier_data(50), {.batch = 8, .steps = 19}));
  const Stage stage = classifier_stage(4, trainer.optimizer());
  Stage one_epoch = stage;
  one_epoch.steps.reset();
  CHECK(same_bits(weights_after({.stages = {stage, one_epoch, stage, stage}}), must(trainer.parameters().get_all())));
}

TEST_CASE("an optimiser that starts afresh corrects its bias from its own first step") {
  for (const bool is_same_kind : {true, false}) {
    const Stage first = classifier_stage(7, is_same_kind ? Optimizer(Ranger()) : Optimizer(Sgd()));
    Stage second = classifier_stage(7, Ranger{.rate = 0.02});
    second.keep_optimizer_state = !is_same_kind;

    const Trainer earlier = must(run_on(small_classifier(), {.stages = {first}, .fit = {.shuffle = false}}));
    Trainer later = must(Trainer::create(small_classifier(), earlier.parameters(), second.optimizer));
    must(fit(later, *second.data, {.batch = 8, .steps = 7, .shuffle = false}));
    CHECK(same_bits(weights_after({.stages = {first, second}, .fit = {.shuffle = false}}),
                    must(later.parameters().get_all())));
  }
}

TEST_CASE("each stage has its own schedule, and sets its constants") {
  const Arrays data = {{"x", filled({1, 3}, 0)}};
  Recipe recipe = {
      .stages = {
          {.data = data, .steps = 2, .optimizer = Sgd{.rate = 1}, .schedule = {.kind = Schedule::Kind::kLinear}},
          {.data = data, .steps = 3, .optimizer = Sgd{.rate = 4}, .schedule = {.warmup = 2}, .set = {{"target", 3}}}}};
  std::string seen;
  recipe.fit.on_step = [&](const Progress& progress) {
    seen += absl::StrFormat("%d: %d/%d %g %g, ", progress.stage, progress.step, progress.total_steps, progress.rate,
                            progress.loss);
    return absl::OkStatus();
  };
  must(run_on(squares(), recipe));
  CHECK(seen == "1: 1/5 1 3, 1: 2/5 0.5 3, 2: 3/5 2 27, 2: 4/5 4 27, 2: 5/5 4 27, ");

  const Folder folder;
  recipe.fit = {.checkpoint = folder / "run.safetensors", .resume = true};
  must(run_on(squares(), recipe));
  recipe.stages[1].steps = 4;
  recipe.stages[1].set["target"] = 2;
  check_error(run_on(squares(), recipe), {"set.target differs"});
  recipe.fit.allow_changes = true;
  CHECK(must(run_on(squares(), recipe)).loss() == 12);
}

struct ThreeStages : Folder {
  ThreeStages() {
    recipe.stages[0].settings = {{.pattern = "*.bias", .frozen = true}};
    recipe.stages[1].schedule = {.kind = Schedule::Kind::kCosine, .warmup = 2};
    recipe.stages[1].data = classifier_data(30, 4, 3, 2);
    recipe.fit = {.validation = classifier_data(20),
                  .checkpoint = path() / "run.safetensors",
                  .best = path() / "best.safetensors",
                  .resume = true};
  }

  /// Runs up to `step`, and stops.
  absl::Status run_to(int64_t step) const {
    Recipe stopping = recipe;
    stopping.fit.on_step = [=](const Progress& progress) {
      return progress.step == step ? absl::CancelledError() : absl::OkStatus();
    };
    return run_on(small_classifier(), stopping).status();
  }

  Recipe recipe = {.stages = {classifier_stage(3), classifier_stage(4), classifier_stage(8, Ranger{.rate = 0.1})}};
};

TEST_CASE_FIXTURE(ThreeStages, "a run that is stopped after every step ends with the same checkpoints") {
  ThreeStages unbroken;
  must(unbroken.run_to(0));
  for (int64_t step = 1; step < 15; ++step) CHECK(absl::IsCancelled(run_to(step)));
  must(run_to(0));
  for (const char* name : {"run.safetensors", "best.safetensors"})
    CHECK(contents_of(path() / name) == contents_of(unbroken / name));
  CHECK(files_in(unbroken) == std::vector<std::string>{"best.safetensors", "run.safetensors"});
}

TEST_CASE_FIXTURE(ThreeStages,
                  "resuming notices a change in this stage or an earlier one, and takes one in a later stage") {
  run_to(5).IgnoreError();
  const Recipe original = recipe;
  recipe.stages[0].optimizer.rate = 1;
  check_error(run_to(0), {"stage 2: ", "earlier_stages differs"});
  recipe = original;
  recipe.stages[1].batch = 9;
  check_error(run_to(0), {"stage 2: ", "batch differs"});
  recipe.stages.resize(1);
  check_error(run_to(0), {"from stage 2 of a recipe"});

  recipe = original;
  recipe.stages[2].steps = 1;
  CHECK(must(run_on(small_classifier(), recipe)).steps() == 8);
  recipe.stages.push_back(classifier_stage(2));
  CHECK(must(run_on(small_classifier(), recipe)).steps() == 10);
}

TEST_CASE_FIXTURE(ThreeStages, "a mistake in the last stage is found before the first step") {
  const auto check_last = [&](const Stage& last, const std::string& cause) {
    recipe.stages[2] = last;
    check_error(run_to(0), {"stage 3: ", cause});
    CHECK(files_in(*this).empty());
  };
  const Data data = classifier_data(8);
  check_last({.files = {{{path() / "missing.npz"}}}}, "missing.npz");
  check_last({.data = Arrays()}, "\"x\"");
  check_last({.data = data, .optimizer = Adam{.beta1 = 2}}, "beta1");
  check_last({.data = data, .schedule = {.kind = Schedule::Kind::kStep}}, "step schedule");
  check_last({.data = data, .settings = {{.pattern = "l9*", .clamp = 1}}}, "\"l9*\"");
  check_last({.data = data, .set = {{"power", 1}}}, "\"power\"");
}

}  // namespace
}  // namespace lazuli::testing
