#include "lazuli/train/optim/named_optimizers.h"

#include <algorithm>

namespace lazuli {
namespace {

template <typename Settings>
Optimizer with_betas(const OptimizerChoice& choice) {
  Settings settings;
  settings.beta1 = choice.beta1.value_or(settings.beta1);
  settings.beta2 = choice.beta2.value_or(settings.beta2);
  settings.epsilon = choice.epsilon.value_or(settings.epsilon);
  return settings;
}

std::vector<Optimizer> all_optimizers(const OptimizerChoice& choice) {
  return {with_betas<AdamW>(choice),
          with_betas<Adam>(choice),
          with_betas<SparseAdam>(choice),
          with_betas<RAdam>(choice),
          with_betas<Ranger>(choice),
          with_betas<BulletAdamW>(choice),
          Sgd{.momentum = choice.momentum.value_or(Sgd().momentum)}};
}

}  // namespace

std::vector<std::string> optimizer_names() {
  std::vector<std::string> names;
  for (const Optimizer& optimizer : all_optimizers({})) names.push_back(optimizer.name);
  return names;
}

Optimizer optimizer_from(const OptimizerChoice& choice) {
  const std::vector<Optimizer> all = all_optimizers(choice);
  Optimizer optimizer = *std::ranges::find(all, choice.name, &Optimizer::name);
  optimizer.rate = choice.rate.value_or(optimizer.rate);
  optimizer.weight_decay = choice.weight_decay.value_or(optimizer.weight_decay);
  optimizer.clamp = choice.clamp.value_or(optimizer.clamp);
  if (choice.clamp) optimizer.default_clamp.reset();
  return optimizer;
}

}  // namespace lazuli
