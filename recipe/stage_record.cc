#include "lazuli/recipe/stage_record.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <xxhash.h>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/train/distributed/collectives.h"
#include "lazuli/train/stored_settings.h"

namespace lazuli {
namespace {

constexpr const char* kStageSetting = "stage";
constexpr const char* kStageSeparator = " after step ";

/// All that a stage says, apart from where its files lie. The data of a finished stage need not exist any longer.
std::string outline_of(const Stage& stage) {
  const Optimizer& optimizer = stage.optimizer;
  const Schedule& schedule = stage.schedule;
  const std::optional<int64_t> steps = stage.length_in_steps();
  const RunLength length = {steps.value_or(stage.epochs), !steps};
  RunSettings settings = {{"length", length},
                          {"batch", stage.batch},
                          {"optimizer", formatted("%s %d", optimizer.name, stage.keep_optimizer_state)},
                          {"rate", std::optional(optimizer.rate)},
                          {"weight_decay", std::optional(optimizer.weight_decay)},
                          {"clamp", std::optional(optimizer.clamp)},
                          {"clip_norm", stage.clip_norm},
                          {"schedule", effective_schedule(schedule, length)},
                          {"parameters", ParameterRules{.settings = stage.settings}},
                          {"wdl", stage.positions.wdl},
                          {"final_wdl", stage.positions.final_wdl},
                          {"eval_scale", stage.positions.eval_scale},
                          {"filter", name_of(stage.positions.rules)}};
  for (const auto& [name, value] : optimizer.constants) settings["optimizer." + name] = std::optional(value);
  for (const auto& [name, value] : stage.set) settings["set." + name] = std::optional(value);

  std::string outline;
  for (const auto& [name, text] : encode_settings(settings)) outline += formatted("%s: %s\n", name, text);
  for (const chess::PositionFiles& part : stage.files) outline += part.weight ? exact_text(*part.weight) + ' ' : "";
  return outline;
}

}  // namespace

absl::StatusOr<StagePlace> find_first_stage(const Recipe& recipe) {
  if (!recipe.fit.resume) return StagePlace();
  const std::filesystem::path& checkpoint = recipe.fit.checkpoint;
  // A checkpoint that cannot be read is reported when it is restored.
  LZ_ASSIGN_OR_RETURN(const std::string text, from_rank_0(recipe.trainer.group, [&] {
                        return Trainer::settings_in(checkpoint).value_or(Trainer::Texts())[kStageSetting];
                      }));
  if (text.empty()) return StagePlace();

  const std::pair<std::string, std::string> parts = absl::StrSplit(text, kStageSeparator);
  StagePlace place;
  const bool is_valid =
      absl::SimpleAtoi(parts.first, &place.index) && absl::SimpleAtoi(parts.second, &place.start) && place.index > 0;
  if (is_valid && place.index-- <= recipe.stages.size()) return place;
  if (recipe.fit.allow_changes && recipe.stages.size() == 1) return StagePlace();
  return error(absl::StatusCode::kFailedPrecondition,
               "%s: cannot resume: it is from stage %s of a recipe, and this run has only %d", checkpoint.string(),
               printable(parts.first), recipe.stages.size());
}

StageContext context_of(const Recipe& recipe, StagePlace place) {
  StageContext context = {.has_other_stages = recipe.stages.size() > 1};
  for (const Stage& stage : std::span(recipe.stages).first(place.index + 1)) {
    for (const auto& [name, value] : stage.set) context.constants[name] = value;
  }
  if (place.index == 0) return context;

  // Checkpoints hold this hash, so the way in which it is made is a part of the file format.
  std::string earlier;
  for (const Stage& stage : std::span(recipe.stages).first(place.index)) earlier += outline_of(stage);
  context.settings["earlier_stages"] = formatted("the fingerprint %016x", XXH3_64bits(earlier.data(), earlier.size()));
  context.settings[kStageSetting] = formatted("%d%s%d", place.index + 1, kStageSeparator, place.start);
  return context;
}

}  // namespace lazuli
