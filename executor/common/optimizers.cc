#include "lazuli/executor/common/optimizers.h"

#include <algorithm>

namespace lazuli::executor {
namespace {

template <typename Settings>
Optimizer with_betas(const OptimizerFlags& flags) {
  Settings settings;
  settings.beta1 = flags.beta1.value_or(settings.beta1);
  settings.beta2 = flags.beta2.value_or(settings.beta2);
  settings.epsilon = flags.epsilon.value_or(settings.epsilon);
  return settings;
}

std::vector<Optimizer> all_optimizers(const OptimizerFlags& flags) {
  return {with_betas<AdamW>(flags),
          with_betas<Adam>(flags),
          with_betas<SparseAdam>(flags),
          with_betas<RAdam>(flags),
          with_betas<Ranger>(flags),
          with_betas<BulletAdamW>(flags),
          Sgd{.momentum = flags.momentum.value_or(Sgd().momentum)}};
}

}  // namespace

std::vector<std::string> optimizer_names() {
  std::vector<std::string> names;
  for (const Optimizer& optimizer : all_optimizers({})) names.push_back(optimizer.name);
  return names;
}

Optimizer optimizer_from(const OptimizerFlags& flags) {
  const std::vector<Optimizer> all = all_optimizers(flags);
  Optimizer optimizer = *std::ranges::find(all, flags.name, &Optimizer::name);
  optimizer.rate = flags.rate.value_or(optimizer.rate);
  optimizer.weight_decay = flags.weight_decay.value_or(optimizer.weight_decay);
  optimizer.clamp = flags.clamp.value_or(optimizer.clamp);
  return optimizer;
}

}  // namespace lazuli::executor
