#include <algorithm>
#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/io/data_file.h"
#include "lazuli/recipe/data_opener.h"
#include "lazuli/recipe/stage_record.h"
#include "lazuli/train/data/batch_kinds.h"
#include "lazuli/train/step/parameter_choice.h"
#include "lazuli/train/step/step_graphs.h"

namespace lazuli {
namespace {

class RecipeRun {
 public:
  RecipeRun(const Recipe& recipe, const Graph& graph, const Parameters& parameters)
      : recipe_(recipe), graph_(graph), parameters_(parameters), opener_(recipe.table), plans_(recipe.stages.size()) {}

  absl::StatusOr<Trainer> run() {
    if (recipe_.stages.empty()) return invalid("the recipe has no stage");
    LZ_ASSIGN_OR_RETURN(StagePlace place, find_first_stage(recipe_));
    LZ_ASSIGN_OR_RETURN(std::optional<Trainer> trainer, in_stage(place.index, create_trainer(place.index)));

    // A mistake in the last stage must not show only after days.
    LZ_RETURN_IF_ERROR(open_validation_data(*trainer));
    for (size_t index = place.index; index < plans_.size(); ++index)
      LZ_RETURN_IF_ERROR(in_stage(index, plan_stage(index, *trainer)));

    for (bool resumes = recipe_.fit.resume;; resumes = false) {
      LZ_RETURN_IF_ERROR(in_stage(place.index, run_stage(*trainer, place, resumes)));
      if (place.index + 1 == plans_.size()) return *std::move(trainer);
      place = {place.index + 1, trainer->steps()};

      // The old step is freed first, so that the two never need their memory at once.
      const Trainer::Handover handover = trainer->hand_over();
      trainer.reset();
      LZ_ASSIGN_OR_RETURN(trainer, in_stage(place.index, create_trainer(place.index)));
      LZ_RETURN_IF_ERROR(trainer->take_over(handover, recipe_.stages[place.index].keep_optimizer_state));
    }
  }

 private:
  struct StagePlan {
    Data data;
    int64_t shuffle_buffer = 0;
    /// The epochs of the first stage are left for fit() to count.
    std::optional<int64_t> steps;
  };

  template <typename Result>
  Result in_stage(size_t index, Result result) const {
    return plans_.size() > 1 ? within(formatted("stage %d", index + 1), std::move(result)) : std::move(result);
  }

  TrainerOptions trainer_options(size_t index) const {
    TrainerOptions options = recipe_.trainer;
    options.settings = recipe_.stages[index].settings;
    options.clip_norm = recipe_.stages[index].clip_norm;
    return options;
  }

  absl::StatusOr<Trainer> create_trainer(size_t index) const {
    absl::StatusOr<Trainer> trainer =
        Trainer::create(graph_, parameters_, recipe_.stages[index].optimizer, trainer_options(index));
    return recipe_.graph.empty() ? std::move(trainer) : within(recipe_.graph.string(), std::move(trainer));
  }

  absl::Status open_validation_data(const Trainer& trainer) {
    validation_ = recipe_.fit.validation;
    if (validation_ || recipe_.validation.empty()) return absl::OkStatus();

    // A metric may need inputs that the loss does not.
    std::vector<NamedType> inputs = trainer.program().inputs();
    if (!recipe_.fit.metrics.empty()) {
      LZ_ASSIGN_OR_RETURN(const Program metrics,
                          within("the metrics", Program::compile(graph_, parameters_, {recipe_.fit.metrics})));
      for (const NamedType& input : metrics.inputs()) {
        if (std::ranges::count(inputs, input.name, &NamedType::name) == 0) inputs.push_back(input);
      }
    }
    LZ_ASSIGN_OR_RETURN(const DataOpener::Opened opened,
                        opener_.open(recipe_.validation, recipe_.stages.back().positions, graph_, inputs));
    validation_ = opened.data;
    return absl::OkStatus();
  }

  absl::Status check_constants(size_t index) const {
    LZ_ASSIGN_OR_RETURN(const ParameterChoice choice, choose_parameters(graph_, trainer_options(index)));
    for (const auto& [name, value] : context_of(recipe_, {index}).constants) {
      const bool is_parameter = std::ranges::count(graph_.parameters(), name, &TensorRef::name) > 0;
      if (!is_parameter || graph_.find(name).shape().elements() != 1 || std::ranges::count(choice.trained, name) > 0)
        return invalid("the graph has no frozen scalar parameter %s", quote(name));
      if (!std::isfinite(static_cast<float>(value))) return invalid("%s cannot be %g", quote(name), value);
    }
    return absl::OkStatus();
  }

  /// Opens a stage's data, and checks the stage. The trainer of any stage tells the inputs.
  absl::Status plan_stage(size_t index, const Trainer& trainer) {
    const Stage& stage = recipe_.stages[index];
    StagePlan& plan = plans_[index];
    DataOpener::Opened opened = {stage.data.value_or(Data()), recipe_.fit.shuffle_buffer};
    if (!stage.data) {
      LZ_ASSIGN_OR_RETURN(opened, opener_.open(stage.files, stage.positions, graph_, trainer.program().inputs()));
    }
    plan = {opened.data, stage.shuffle_buffer.value_or(opened.shuffle_buffer), stage.length_in_steps()};

    if (!context_of(recipe_, {index}).constants.empty()) LZ_RETURN_IF_ERROR(within("set", check_constants(index)));
    if (plans_.size() == 1) return absl::OkStatus();

    if (plan.steps.value_or(stage.epochs) < 1) return invalid("one of several stages needs at least one step");
    LZ_RETURN_IF_ERROR(check_fit_options(fit_options({index, 0})));
    LZ_RETURN_IF_ERROR(check_step(graph_, stage.optimizer, trainer_options(index)));
    const std::vector<NamedType> inputs = inputs_in(plan.data, trainer.program());
    LZ_RETURN_IF_ERROR(within("training data", identity_of(plan.data, inputs).status()));
    if (plan.steps || index == 0) return absl::OkStatus();

    LZ_ASSIGN_OR_RETURN(const int64_t samples,
                        within("training data", count_epoch(plan.data, inputs, recipe_.fit.decode_threads)));
    LZ_ASSIGN_OR_RETURN(const int64_t per_epoch, count_batches(plan.data, inputs, samples, {.batch = stage.batch}));
    plan.steps = std::min(stage.epochs, kMaxSteps / per_epoch) * per_epoch;
    return absl::OkStatus();
  }

  /// A stage with the same data as the one before goes on in the same order. Any other has a new seed, so that it does
  /// not repeat the samples with which an earlier stage has begun on some of its files.
  uint64_t seed_of(size_t index) const {
    const auto has_same_data = [](const Stage& a, const Stage& b) {
      return a.files == b.files && a.positions.rules == b.positions.rules;
    };
    while (index > 0 && has_same_data(recipe_.stages[index], recipe_.stages[index - 1])) --index;
    return recipe_.fit.seed + index * 0x9E3779B97F4A7C15;
  }

  FitOptions fit_options(StagePlace place) const {
    const Stage& stage = recipe_.stages[place.index];
    const StagePlan& plan = plans_[place.index];
    FitOptions options = recipe_.fit;
    options.batch = stage.batch;
    options.epochs = stage.epochs;
    options.steps = plan.steps
                        ? std::optional(place.start + std::min(*plan.steps, place.start > 0 ? kMaxSteps : INT64_MAX))
                        : std::nullopt;
    options.schedule = stage.schedule;
    options.seed = seed_of(place.index);
    options.shuffle_buffer = plan.shuffle_buffer;
    options.validation = validation_;
    return options;
  }

  absl::Status run_stage(Trainer& trainer, StagePlace place, bool resumes) {
    if (recipe_.on_stage) LZ_RETURN_IF_ERROR(recipe_.on_stage(static_cast<int64_t>(place.index) + 1, trainer));

    FitOptions options = fit_options(place);
    options.resume = resumes;
    if (options.on_step && plans_.size() > 1) {
      options.on_step = [this, place, before = latest_](const Progress& own) {
        latest_ = in_whole_run(own, place.index, before);
        return recipe_.fit.on_step(latest_);
      };
    }
    StageContext context = context_of(recipe_, place);
    context.is_new = place.index > 0 && !resumes;
    return fit_stage(trainer, plans_[place.index].data, options, context);
  }

  /// Turns the progress within a stage into that of the run. `before` is the latter at the end of the last stage.
  Progress in_whole_run(Progress progress, size_t index, const Progress& before) const {
    progress.stage = static_cast<int64_t>(index) + 1;
    for (size_t later = index + 1; later < plans_.size(); ++later) {
      const int64_t steps = std::min(*plans_[later].steps, kMaxSteps);
      progress.total_steps += std::min(steps, INT64_MAX - progress.total_steps);
      progress.seconds_left +=
          static_cast<double>(steps) * static_cast<double>(recipe_.stages[later].batch) / progress.samples_per_second;
    }
    progress.samples += before.samples;
    progress.seconds += before.seconds;
    return progress;
  }

  /// No run gets so far, and sums of such lengths do not overflow.
  static constexpr int64_t kMaxSteps = int64_t{1} << 48;

  const Recipe& recipe_;
  const Graph& graph_;
  const Parameters& parameters_;
  DataOpener opener_;
  std::vector<StagePlan> plans_;
  std::optional<Data> validation_;
  Progress latest_;
};

}  // namespace

absl::StatusOr<Trainer> run_recipe(const Recipe& recipe, const Graph& graph, const Parameters& parameters) {
  absl::StatusOr<Trainer> trainer = RecipeRun(recipe, graph, parameters).run();
  LZ_RETURN_IF_ERROR(recipe.trainer.group.agree(trainer.status()));
  return trainer;
}

absl::StatusOr<Trainer> run_recipe(const Recipe& recipe, const Device& device) {
  const auto load_and_run = [&]() -> absl::StatusOr<Trainer> {
    if (recipe.graph.empty()) return invalid("the recipe names no graph");
    LZ_ASSIGN_OR_RETURN(const Graph graph, load_graph(recipe.graph));
    LZ_ASSIGN_OR_RETURN(const Parameters parameters, Parameters::create(graph, device, recipe.trainer.seed));

    std::error_code ignored;
    const bool resumes = recipe.fit.resume && std::filesystem::exists(recipe.fit.checkpoint, ignored);
    if (!recipe.init.empty() && !resumes && recipe.trainer.group.rank() == 0)
      LZ_RETURN_IF_ERROR(load_weights(recipe.init, parameters).status());
    return RecipeRun(recipe, graph, parameters).run();
  };
  absl::StatusOr<Trainer> trainer = load_and_run();
  LZ_RETURN_IF_ERROR(recipe.trainer.group.agree(trainer.status()));
  return trainer;
}

}  // namespace lazuli
