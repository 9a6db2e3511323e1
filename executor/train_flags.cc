#include <set>

#include "lazuli/executor/flags.h"

namespace lazuli::executor {
namespace {

constexpr const char* kOptimizerGroup = "Optimiser";
constexpr const char* kScheduleGroup = "Schedule";

void put_in_group(const char* group, std::initializer_list<CLI::Option*> options) {
  for (CLI::Option* option : options) option->group(group);
}

/// A flag that may repeat. PATTERN=X is a setting for some parameters, and X alone is `for_all`.
CLI::Option* add_setting(CLI::App& command, const char* name, TrainFlags& flags,
                         std::optional<double> ParameterSettings::* setting, std::optional<double>* for_all,
                         const char* help) {
  const auto add = [=, &flags](const std::vector<std::string>& entries) {
    for (const std::string& entry : entries) {
      const size_t sign = entry.rfind('=');
      double value = 0;
      if (!absl::SimpleAtod(entry.substr(sign + 1), &value) || (sign == std::string::npos && for_all == nullptr))
        throw CLI::ValidationError(name,
                                   absl::StrFormat("expected %sPATTERN=X, not %s", for_all ? "X or " : "", entry));
      if (sign == std::string::npos) {
        *for_all = value;
      } else {
        flags.stage.settings.emplace_back(ParameterSettings{entry.substr(0, sign)}).*setting = value;
      }
    }
  };
  return command.add_option_function<std::vector<std::string>>(name, add, help)
      ->type_name(for_all != nullptr ? "[PATTERN=]X" : "PATTERN=X")
      ->allow_extra_args(false);
}

/// A flag that may repeat. It takes effect where it stands, so that a later one overrides an earlier one.
CLI::Option* add_freezing(CLI::App& command, const char* name, TrainFlags& flags, bool frozen, const char* help) {
  const auto add = [frozen, &flags](const std::string& pattern) {
    flags.stage.settings.push_back({.pattern = pattern, .frozen = frozen});
  };
  return command.add_option_function<std::string>(name, add, help)->type_name("PATTERN")->trigger_on_parse();
}

/// Options take effect in the order in which they are added. So this comes first, and the others write over what it has
/// read.
void add_recipe_flag(CLI::App& command, TrainFlags& flags) {
  const auto load = [&flags](const std::string& path) {
    flags.recipe_file = path;
    const absl::StatusOr<Recipe> recipe = load_recipe(path);
    flags.recipe_status = recipe.status();
    if (recipe.ok()) flags.recipe = *recipe;
  };
  as_file(command.add_option_function<std::string>(
      "--recipe", load, "A TOML file that states the run and its stages. It may name GRAPH and --out"));
}

void add_data_flags(CLI::App& command, TrainFlags& flags) {
  FitOptions& fit = flags.recipe.fit;
  as_file(command.add_option("--data", flags.data,
                             "Files of positions, or .safetensors, .npz, .csv or .tsv files, one for each length"));
  CLI::Option* const epochs = add_count(command, "--epochs", flags.stage.epochs, 0, "Passes over the data [1]");
  add_count(command, "--steps", flags.stage.steps, 0, "The total of steps, in place of --epochs. It scales a recipe")
      ->excludes(epochs);
  add_count(command, "--batch", flags.batch, 1, "Samples a step; an epoch's last batch may be short [128]");
  add_count(command, "--accumulate", flags.recipe.trainer.parts, 1, "Cut each batch into N parts, to save memory [1]");
  add_precision_flag(command, flags.recipe.trainer.precision);
  command.add_flag(kDistributedFlag, flags.distributed, "Divide each batch among the ranks that mpirun or srun starts");
  command.add_flag_callback("--no-shuffle", [&fit] { fit.shuffle = false; }, "Follow the data's order");

  add_table_flags(command, flags.recipe.table);
  add_position_flags(command, flags.positions);
  put_in_group(
      kPositionsGroup,
      {
          add_number(command, "--final-wdl", flags.positions.options.final_wdl, "Go linearly from --wdl to this"),
          add_count(command, "--shuffle-buffer", flags.stage.shuffle_buffer, 1,
                    "Positions that are mixed at once, at about 64 bytes each [2^20; for games 2^23]"),
          add_count<int, int>(command, "--decode-threads", fit.decode_threads, 0,
                              "Threads that read ahead [2; none with --threads 1]"),
      });
  add_filter_flags(command, flags.positions.options.rules);
}

void add_optimizer_flags(CLI::App& command, TrainFlags& flags) {
  OptimizerChoice& own = flags.optimizer;
  put_in_group(
      kOptimizerGroup,
      {
          command.add_option("--optimizer", own.name, "[adamw]")
              ->check(CLI::IsMember(optimizer_names()))
              ->type_name("NAME"),
          add_number(command, "--lr", own.rate, "The learning rate [0.001; sgd 0.01]"),
          add_number(command, "--beta1", own.beta1, "[0.9; ranger 0.99]"),
          add_number(command, "--beta2", own.beta2, "[0.999]"),
          add_number(command, "--epsilon", own.epsilon, "[1e-8]"),
          add_number(command, "--momentum", own.momentum, "For sgd, in place of those three [0.9]"),
          add_number(command, "--clip-norm", flags.stage.clip_norm, "Scale the gradients down to this joint norm"),
          add_setting(command, "--weight-decay", flags, &ParameterSettings::weight_decay, &own.weight_decay,
                      "For all parameters, or those that match [0; adamw and bullet-adamw 0.01]"),
          add_setting(command, "--clamp", flags, &ParameterSettings::clamp, &own.clamp,
                      "Keep weights within this of 0 [inf; bullet-adamw 1.98]"),
          add_setting(command, "--lr-factor", flags, &ParameterSettings::rate_factor, nullptr,
                      "Multiply the rate of the parameters that match"),
          add_freezing(command, "--freeze", flags, /*frozen=*/true, "Leave those that match as they are"),
          add_freezing(command, "--unfreeze", flags, /*frozen=*/false, "Train those that match, even if frozen"),
      });
}

void add_schedule_flags(CLI::App& command, Schedule& schedule) {
  put_in_group(
      kScheduleGroup,
      {
          add_choice<Schedule::Kind>(command, "--schedule", schedule.kind, Schedule::kNames, "Of the rate [constant]"),
          add_count(command, "--warmup", schedule.warmup, 0, "Steps in which the rate first rises [0]"),
          add_number(command, "--final-lr", schedule.final_rate, "Where linear, cosine and exponential end [0]"),
          add_count(command, "--decay-steps", schedule.steps, 1, "How long they take [the run], or step's period"),
          add_number(command, "--decay-factor", schedule.factor, "What step multiplies the rate by [0.1]"),
      });
}

void add_output_flags(CLI::App& command, TrainFlags& flags) {
  Recipe& recipe = flags.recipe;
  FitOptions& fit = recipe.fit;
  put_in_group("Watching",
               {
                   as_file(command.add_option("--valid", flags.valid, "Data whose loss is reported")),
                   add_count(command, "--valid-every", fit.validate_every, 1, "Steps between reports [an epoch]"),
                   command.add_option("--metric", fit.metrics, "A tensor whose mean is reported too; may repeat")
                       ->type_name("NAME")
                       ->allow_extra_args(false),
                   add_file(command, "--log", recipe.log, "Write the step, loss and more as a line of JSON each step"),
                   add_count(command, "--log-every", recipe.log_every, 1, "Log only every Nth step [1]"),
               });

  put_in_group("Checkpoints",
               {
                   add_file(command, "--out", fit.checkpoint, "The checkpoint, which is also a graph file"),
                   add_count(command, "--checkpoint-every", fit.checkpoint_every, 1, "Also write it every N steps"),
                   add_number(command, "--checkpoint-seconds", fit.checkpoint_seconds,
                              "And this often, if that takes under 1% of the time [120]"),
                   add_count(command, "--keep", fit.keep, 1, "Keep the last N of those, as NAME-STEP.safetensors"),
                   add_file(command, "--best", fit.best, "Keep the one with the lowest validation loss here"),
                   command.add_flag("--resume", fit.resume, "Go on from --out if it exists, to the same total"),
                   command.add_flag("--allow-changes", fit.allow_changes,
                                    "Resume even with another rate, batch, data and so on"),
                   add_overwrite_flag(command, fit.overwrite),
                   add_file(command, "--init", recipe.init, "Start from the weights of the same names in this file"),
               });
}

/// What a run needs may come from a flag or from the recipe.
void check_needs(const CLI::App& command, const CommonFlags& common, const TrainFlags& flags) {
  const FitOptions& fit = flags.recipe.fit;
  if (common.graph.empty()) throw CLI::RequiredError("GRAPH");
  if (flags.data.empty() && flags.recipe_file.empty()) throw CLI::RequiredError("--data");
  if (fit.checkpoint.empty()) throw CLI::RequiredError("--out");

  const auto need = [&](bool is_there, const char* needed, std::initializer_list<const char*> names) {
    for (const char* name : names) {
      if (!is_there && command.count(name) > 0) throw CLI::RequiresError(name, needed);
    }
  };
  need(!flags.valid.empty() || !flags.recipe.validation.empty(), "--valid", {"--valid-every", "--metric", "--best"});
  need(fit.checkpoint_every > 0, "--checkpoint-every", {"--keep"});
  need(fit.resume, "--resume", {"--allow-changes"});
  need(!flags.data.empty() || !flags.valid.empty(), "--data", {"--format"});
}

void refuse_flags_of_stages(const CLI::App& command) {
  const std::set<std::string> groups = {kOptimizerGroup, kScheduleGroup, kFilterGroup};
  const std::set<std::string> others = {"--epochs", "--wdl", "--final-wdl", "--eval-scale"};
  for (const CLI::Option* option : command.get_options()) {
    if (option->count() > 0 && (groups.contains(option->get_group()) || others.contains(option->get_name())))
      throw CLI::ValidationError(option->get_name(), "with --recipe, that is for the recipe to say");
  }
}

/// A flag that would have no effect is a mistake.
void check_train_flags(const CLI::App& command, const TrainFlags& flags) {
  const auto refuse = [&](bool applies, const std::string& owner, std::initializer_list<const char*> names) {
    for (const char* name : names) {
      if (applies && command.count(name) > 0) throw CLI::ValidationError(name, owner + " has no such setting");
    }
  };
  const std::string& optimizer = flags.optimizer.name;
  refuse(optimizer == "sgd", optimizer, {"--beta1", "--beta2", "--epsilon"});
  refuse(optimizer != "sgd", optimizer, {"--momentum"});
  const Schedule::Kind kind = flags.stage.schedule.kind;
  const std::string schedule = absl::StrFormat("the %s schedule", Schedule::kNames[static_cast<size_t>(kind)]);
  refuse(kind == Schedule::Kind::kConstant, schedule, {"--final-lr", "--decay-steps"});
  refuse(kind == Schedule::Kind::kStep, schedule, {"--final-lr"});
  refuse(kind != Schedule::Kind::kStep, schedule, {"--decay-factor"});
  if (kind == Schedule::Kind::kStep && !flags.stage.schedule.steps) throw CLI::RequiresError(schedule, "--decay-steps");
  if (kind == Schedule::Kind::kExponential && command.count("--final-lr") == 0)
    throw CLI::RequiresError(schedule, "--final-lr");
}

}  // namespace

void add_train_flags(CLI::App& command, CommonFlags& common, TrainFlags& flags) {
  command.get_option("GRAPH")->required(false);
  add_recipe_flag(command, flags);
  add_data_flags(command, flags);
  add_optimizer_flags(command, flags);
  add_schedule_flags(command, flags.stage.schedule);
  add_output_flags(command, flags);

  command.callback([&] {
    if (!flags.recipe_status.ok()) return;  // That is bad input, and no wrong usage. The command reports it.
    if (common.graph.empty()) common.graph = flags.recipe.graph;
    if (command.count("--seed") == 0) common.seed = flags.recipe.fit.seed;
    check_needs(command, common, flags);
    if (!flags.recipe_file.empty()) refuse_flags_of_stages(command);
    check_train_flags(command, flags);
  });
}

}  // namespace lazuli::executor
