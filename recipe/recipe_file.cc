// Reads a recipe's file. Its keys are the flags of `lazuli train`, without their dashes.
#include "lazuli/recipe/recipe_file.h"

#include <algorithm>

#include "lazuli/base/platform/file.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/io/files/files.h"
#include "lazuli/recipe/toml_keys.h"
#include "lazuli/train/optim/named_optimizers.h"

namespace lazuli {
namespace {

template <typename Target, typename Value>
void set_if_given(Target& target, const std::optional<Value>& value) {
  if (value) target = static_cast<Target>(*value);
}

template <size_t Count>
std::vector<std::string> as_choices(const std::array<const char*, Count>& names) {
  return {names.begin(), names.end()};
}

/// The files that the wildcards in a path's last part match, by name. As in a shell, a path that matches none stays.
std::vector<std::filesystem::path> files_matching(const std::filesystem::path& pattern) {
  std::error_code failure;
  const bool has_wildcards = pattern.filename().string().find_first_of("*?[") != std::string::npos;
  if (!has_wildcards || std::filesystem::exists(pattern, failure)) return {pattern};

  std::vector<std::filesystem::path> found;
  const std::filesystem::path folder = pattern.parent_path();
  for (std::filesystem::directory_iterator entry(folder.empty() ? "." : folder, failure);
       !failure && entry != end(entry); entry.increment(failure)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with('.') && platform::matches_wildcards(pattern.filename(), name)) found.push_back(folder / name);
  }
  std::ranges::sort(found);
  return found.empty() ? std::vector{pattern} : found;
}

/// A setting that would have no effect is a mistake, unless a stage has inherited it and chosen another `owner` itself.
void reject_if_idle(TomlKeys& keys, bool is_idle, const std::string& owner, const std::string& choice,
                    std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (is_idle && keys.find(name) != nullptr && (keys.owns(name) || !keys.owns(owner)))
      keys.reject(name, formatted("has no effect with the %s %s", owner, quote(choice)));
  }
}

void read_length(TomlKeys& keys, Stage& stage) {
  set_if_given(stage.batch, keys.count("batch", 1));

  // A stage's own length replaces the default one, in whichever unit that is.
  const std::array<std::string, 3> units = {"steps", "samples", "epochs"};
  const bool has_own = std::ranges::any_of(units, [&](const std::string& unit) { return keys.owns(unit); });
  bool is_given = false;
  for (const std::string& unit : units) {
    const std::optional<int64_t> length = keys.count(unit, 1);
    if (!length || (has_own && !keys.owns(unit))) continue;
    if (std::exchange(is_given, true))
      keys.reject(unit, "is a second length. Give only one of steps, samples and epochs");
    if (unit == "epochs") {
      stage.epochs = *length;
    } else {
      (unit == "steps" ? stage.steps : stage.samples) = length;
    }
  }
}

void read_positions(TomlKeys& keys, chess::PositionOptions& options) {
  options.wdl = keys.number("wdl");
  options.final_wdl = keys.number("final-wdl");
  options.eval_scale = keys.number("eval-scale");

  chess::FilterRules& rules = options.rules;
  if (const auto preset = keys.choice("filter", as_choices(chess::kFilterPresetNames)))
    rules = chess::filter_preset(*preset);
  for (const chess::FilterSetting& setting : chess::kFilterSettings) {
    if (const auto* const number = std::get_if<int chess::FilterRules::*>(&setting.member)) {
      set_if_given(rules.**number, keys.count(setting.name, 0, INT32_MAX));
    } else {
      set_if_given(rules.*std::get<bool chess::FilterRules::*>(setting.member), keys.flag(setting.name));
    }
  }
}

/// Reads a key that is a table of patterns and their values, or else a number for all parameters, which it returns.
std::optional<double> read_by_pattern(TomlKeys& keys, const std::string& key,
                                      std::optional<double> ParameterSettings::* setting, Stage& stage) {
  const toml::node* const node = keys.find(key);
  if (node != nullptr && node->is_number() && setting != &ParameterSettings::rate_factor) return keys.number(key);
  for (const auto& [pattern, value] : keys.numbers_by_name(key))
    stage.settings.emplace_back(ParameterSettings{pattern}).*setting = value;
  return std::nullopt;
}

void read_optimizer(TomlKeys& keys, Stage& stage) {
  OptimizerChoice choice = {
      .rate = keys.number("lr"),
      .weight_decay = read_by_pattern(keys, "weight-decay", &ParameterSettings::weight_decay, stage),
      .clamp = read_by_pattern(keys, "clamp", &ParameterSettings::clamp, stage),
      .beta1 = keys.number("beta1"),
      .beta2 = keys.number("beta2"),
      .epsilon = keys.number("epsilon"),
      .momentum = keys.number("momentum")};
  if (const auto index = keys.choice("optimizer", optimizer_names())) choice.name = optimizer_names()[*index];
  reject_if_idle(keys, choice.name == "sgd", "optimizer", choice.name, {"beta1", "beta2", "epsilon"});
  reject_if_idle(keys, choice.name != "sgd", "optimizer", choice.name, {"momentum"});
  stage.optimizer = optimizer_from(choice);
  set_if_given(stage.keep_optimizer_state, keys.flag("keep-optimizer-state"));

  stage.clip_norm = keys.number("clip-norm");
  read_by_pattern(keys, "lr-factor", &ParameterSettings::rate_factor, stage);
  for (const std::string& pattern : keys.texts("freeze"))
    stage.settings.push_back({.pattern = pattern, .frozen = true});
  for (const std::string& pattern : keys.texts("unfreeze"))
    stage.settings.push_back({.pattern = pattern, .frozen = false});
}

void read_schedule(TomlKeys& keys, Schedule& schedule) {
  set_if_given(schedule.kind, keys.choice("schedule", as_choices(Schedule::kNames)));
  set_if_given(schedule.warmup, keys.count("warmup", 0));
  set_if_given(schedule.final_rate, keys.number("final-lr"));
  set_if_given(schedule.factor, keys.number("decay-factor"));
  schedule.steps = keys.count("decay-steps", 1);

  using enum Schedule::Kind;
  const std::string name = Schedule::kNames[static_cast<size_t>(schedule.kind)];
  reject_if_idle(keys, schedule.kind == kConstant, "schedule", name, {"final-lr", "decay-steps"});
  reject_if_idle(keys, schedule.kind == kStep, "schedule", name, {"final-lr"});
  reject_if_idle(keys, schedule.kind != kStep, "schedule", name, {"decay-factor"});
  if (const absl::Status status = schedule.rate_at(1, 1, 1).status(); !status.ok())
    keys.reject("schedule", formatted("will not do: %s", status.message()));
}

class RecipeReader {
 public:
  explicit RecipeReader(std::filesystem::path folder) : folder_(std::move(folder)) {}

  void read(TomlKeys& top, Recipe& recipe, absl::Status& status) const {
    read_run(top, recipe);
    const toml::node* const stages = top.find("stage");
    if (stages == nullptr) {
      recipe.stages.push_back(read_stage(top));
    } else if (!stages->is_array_of_tables()) {
      top.reject("stage", "must be written as [[stage]], above the keys of each stage");
    } else {
      for (const toml::node& table : *stages->as_array()) {
        TomlKeys keys(*table.as_table(), status, &top);
        recipe.stages.push_back(read_stage(keys));
        keys.reject_unknown_keys();
      }
    }
    top.reject_unknown_keys();
  }

 private:
  std::filesystem::path read_path(TomlKeys& keys, const std::string& key) const {
    const std::optional<std::string> path = keys.text(key);
    if (path && !is_file_name(*path)) keys.reject(key, kNoFileName);
    return path ? folder_ / *path : "";
  }

  /// In double quotes, the backslashes of a path from Windows become control characters.
  static bool is_file_name(const std::string& path) {
    return !path.empty() && std::ranges::none_of(path, [](char letter) { return static_cast<uint8_t>(letter) < ' '; });
  }
  static constexpr const char* kNoFileName = "needs the name of a file, with / between its folders";

  /// Reads a path, a table with "files" and perhaps a "weight" and a "format", or a list of those.
  std::vector<chess::PositionFiles> read_files(TomlKeys& keys, const std::string& key) const {
    std::optional<chess::Format> format;
    if (const auto index = keys.choice("format", as_choices(chess::kFormatNames)))
      format = static_cast<chess::Format>(*index);
    const toml::node* const node = keys.find(key);
    if (node == nullptr) return {};
    std::vector<const toml::node*> entries = {node};
    if (node->is_array()) {
      entries.clear();
      for (const toml::node& entry : *node->as_array()) entries.push_back(&entry);
    }

    std::vector<chess::PositionFiles> parts;
    for (const toml::node* entry : entries) {
      chess::PositionFiles& part = parts.emplace_back(chess::PositionFiles{.format = format});
      std::vector<std::string> patterns;
      if (entry->is_string()) patterns = {*entry->value_exact<std::string>()};
      if (entry->is_table()) {
        TomlKeys own = keys.nested(*entry->as_table());
        patterns = own.texts("files");
        part.weight = own.number("weight");
        if (const auto index = own.choice("format", as_choices(chess::kFormatNames)))
          part.format = static_cast<chess::Format>(*index);
        own.reject_unknown_keys();
      }

      if (patterns.empty())
        keys.reject(key, R"(must be a path, a table such as {files = "a.binpack", weight = 2}, or a list of those)");
      for (const std::string& pattern : patterns) {
        if (!is_file_name(pattern)) keys.reject(key, kNoFileName);
        std::ranges::copy(files_matching(folder_ / pattern), std::back_inserter(part.paths));
      }
    }
    return parts;
  }

  Stage read_stage(TomlKeys& keys) const {
    Stage stage = {.files = read_files(keys, "data"),
                   .shuffle_buffer = keys.count("shuffle-buffer", 1, int64_t{1} << 31)};
    read_positions(keys, stage.positions);
    read_length(keys, stage);
    read_optimizer(keys, stage);
    read_schedule(keys, stage.schedule);
    for (const auto& [name, value] : keys.numbers_by_name("set")) stage.set[name] = value;
    return stage;
  }

  void read_run(TomlKeys& keys, Recipe& recipe) const {
    FitOptions& fit = recipe.fit;
    recipe.graph = read_path(keys, "graph");
    recipe.init = read_path(keys, "init");
    fit.seed = recipe.trainer.seed = keys.count("seed", 0).value_or(0);
    set_if_given(fit.shuffle, keys.flag("shuffle"));
    set_if_given(recipe.trainer.parts, keys.count("accumulate", 1));
    if (keys.choice("precision", {"f32", "bf16"}) == 1U) recipe.trainer.precision = DType::kBf16;

    recipe.validation = read_files(keys, "valid");
    set_if_given(fit.validate_every, keys.count("valid-every", 1));
    fit.metrics = keys.texts("metric");
    recipe.log = read_path(keys, "log");
    set_if_given(recipe.log_every, keys.count("log-every", 1));

    fit.checkpoint = read_path(keys, "out");
    fit.best = read_path(keys, "best");
    set_if_given(fit.checkpoint_every, keys.count("checkpoint-every", 1));
    set_if_given(fit.checkpoint_seconds, keys.number("checkpoint-seconds"));
    set_if_given(fit.keep, keys.count("keep", 1));
    set_if_given(fit.resume, keys.flag("resume"));
  }

  std::filesystem::path folder_;
};

}  // namespace

absl::StatusOr<Recipe> parse_recipe(std::string_view text, const std::filesystem::path& folder) {
  LZ_ASSIGN_OR_RETURN(const toml::table table, parse_toml(text));
  absl::Status status;
  TomlKeys top(table, status);
  Recipe recipe;
  RecipeReader(folder).read(top, recipe, status);
  LZ_RETURN_IF_ERROR(status);
  return recipe;
}

absl::StatusOr<Recipe> load_recipe(const std::filesystem::path& path) {
  LZ_ASSIGN_OR_RETURN(const std::string text, read_file(path));
  return within(path.string(), parse_recipe(text, path.parent_path()));
}

}  // namespace lazuli
