#include "lazuli/train/step/trained_parameters.h"

#include <map>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/train/optim/ranges.h"
#include "lazuli/train/step/parameter_choice.h"

namespace lazuli {
namespace {

absl::Status check_settings(const TrainedParameter& parameter) {
  LZ_RETURN_IF_ERROR(check_non_negative("the rate factor", parameter.rate_factor));
  LZ_RETURN_IF_ERROR(check_non_negative("the weight decay", parameter.weight_decay));
  return parameter.clamp > 0 ? absl::OkStatus() : invalid("the clamp must be above 0, not %g", parameter.clamp);
}

}  // namespace

absl::StatusOr<std::vector<TrainedParameter>> trained_parameters(const Graph& graph, const Optimizer& optimizer,
                                                                 const TrainerOptions& options) {
  LZ_ASSIGN_OR_RETURN(const ParameterChoice choice, choose_parameters(graph, options));
  if (choice.trained.empty() && !choice.doubtful.empty() && options.settings.empty())
    return invalid("no parameter is surely a weight; unfreeze those that are among %s", quoted_list(choice.doubtful));
  const TrainedParameter defaults = {.weight_decay = optimizer.weight_decay,
                                     .clamp = optimizer.clamp,
                                     .has_default_clamp = optimizer.clamp == optimizer.default_clamp};
  LZ_RETURN_IF_ERROR(within(optimizer.name, check_settings(defaults)));

  std::map<std::string, TrainedParameter> overridden;
  for (size_t entry = 0; entry < options.settings.size(); ++entry) {
    const ParameterSettings& settings = options.settings[entry];
    for (const std::string& name : choice.matches[entry]) {
      TrainedParameter& parameter = overridden.try_emplace(name, defaults).first->second;
      parameter.rate_factor = settings.rate_factor.value_or(parameter.rate_factor);
      parameter.weight_decay = settings.weight_decay.value_or(parameter.weight_decay);
      parameter.clamp = settings.clamp.value_or(parameter.clamp);
      if (settings.clamp) parameter.has_default_clamp = false;
    }
  }
  for (const auto& [name, parameter] : overridden)
    LZ_RETURN_IF_ERROR(within("parameter " + quote(name), check_settings(parameter)));

  std::vector<TrainedParameter> trained;
  for (const std::string& name : choice.trained) {
    trained.push_back(overridden.contains(name) ? overridden[name] : defaults);
    trained.back().name = name;
  }
  return trained;
}

}  // namespace lazuli
