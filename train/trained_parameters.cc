#include "lazuli/train/trained_parameters.h"

#include <fnmatch.h>

#include <algorithm>

#include "lazuli/device/status.h"
#include "lazuli/device/text.h"
#include "lazuli/train/ranges.h"

namespace lazuli {
namespace {

/// A name matches itself, even if it has brackets.
bool matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

absl::Status check_settings(const TrainedParameter& parameter) {
  LZ_RETURN_IF_ERROR(check_size("the rate factor", parameter.rate_factor));
  LZ_RETURN_IF_ERROR(check_size("the weight decay", parameter.weight_decay));
  return parameter.clamp > 0 ? absl::OkStatus() : invalid("the clamp must be above 0, not %g", parameter.clamp);
}

}  // namespace

absl::StatusOr<std::vector<TrainedParameter>> trained_parameters(const Graph& graph, const Optimizer& optimizer,
                                                                 const TrainerOptions& options) {
  const std::vector<TensorRef> all = graph.parameters();
  std::vector<std::string> patterns = options.parameters;
  for (const ParameterSettings& settings : options.settings) patterns.push_back(settings.pattern);
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(all, [&](const TensorRef& parameter) { return matches(pattern, parameter.name()); }))
      return error(absl::StatusCode::kNotFound, "no parameter matches %s", quote(pattern));
  }

  const TrainedParameter usual = {.weight_decay = optimizer.weight_decay, .clamp = optimizer.clamp};
  LZ_RETURN_IF_ERROR(within(optimizer.name, check_settings(usual)));
  std::vector<TrainedParameter> trained;
  for (const TensorRef& tensor : all) {
    TrainedParameter parameter = usual;
    parameter.name = tensor.name();
    const auto names_it = [&](const std::string& pattern) { return matches(pattern, parameter.name); };
    const bool is_chosen = options.parameters.empty() || std::ranges::any_of(options.parameters, names_it);
    bool frozen = false;
    for (const ParameterSettings& settings : options.settings) {
      if (!names_it(settings.pattern)) continue;
      parameter.rate_factor = settings.rate_factor.value_or(parameter.rate_factor);
      parameter.weight_decay = settings.weight_decay.value_or(parameter.weight_decay);
      parameter.clamp = settings.clamp.value_or(parameter.clamp);
      frozen = settings.frozen.value_or(frozen);
    }
    LZ_RETURN_IF_ERROR(within("parameter " + quote(parameter.name), check_settings(parameter)));
    if (tensor.trainable() && is_chosen && !frozen) trained.push_back(std::move(parameter));
  }
  return trained;
}

}  // namespace lazuli
