// What a training step does, apart from its optimiser.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lazuli/device/runtime/group.h"

namespace lazuli {

/// Overrides the optimiser's settings for some parameters.
struct ParameterSettings {
  /// A parameter's name, or a pattern with a shell's wildcards, such as "*.bias". It has to match at least one.
  std::string pattern;
  std::optional<double> rate_factor;
  std::optional<double> weight_decay;
  /// The weights are clamped to ± this after each update. Infinity turns that off. If nothing else is set, the pattern
  /// may also be the name of a sum, such as a weight plus its factoriser.
  std::optional<double> clamp;
  std::optional<bool> frozen;

  bool operator==(const ParameterSettings&) const = default;
};

struct TrainerOptions {
  /// Named tensors to compute in each step too, from the parameters before its update.
  std::vector<std::string> outputs;
  /// As in CompileOptions.
  bool optimize = true;
  /// Decides what dropout drops in each step, and the initial values of parameters that the trainer makes itself.
  uint64_t seed = 0;
  /// The name of the tensor to minimise, in place of the graph's loss.
  std::string loss;
  /// If not empty, only the parameters that one of these patterns matches are trained.
  std::vector<std::string> parameters;
  /// Later entries override earlier ones.
  std::vector<ParameterSettings> settings;
  /// Scales all gradients down, if their joint Euclidean norm is above this.
  std::optional<double> clip_norm;
  /// Gradient accumulation: each batch is cut into this many parts, which saves memory. The step stays the same, so a
  /// loss that mixes samples is refused. Batch normalisation is the exception: it normalises by each part's own
  /// statistics, but updates its running ones by those of the whole batch. There can be no `outputs`.
  int64_t parts = 1;
  /// Data-parallel training: these ranks make each step together. Each binds its own share of the batch, which may be
  /// empty, and the shares are treated like `parts`. Creating, stepping, restoring and fit() are then collective calls,
  /// and every rank has the parameters of rank 0.
  Group group;

  /// Mixed precision, as in CompileOptions. Parameters, gradients and the optimiser stay f32.
  DType precision = DType::kF32;
};

}  // namespace lazuli
