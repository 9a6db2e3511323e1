// The settings that decide the weights of a run of fit(), apart from the graph and the kind of optimiser. A checkpoint
// records them, and resuming compares them by value. stored_settings.h has their form in a file.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "lazuli/train/fit.h"

namespace lazuli {

struct RunLength {
  int64_t count = 0;
  bool is_in_epochs = false;

  bool operator==(const RunLength&) const = default;
};

struct SampleOrder {
  /// Is empty if the samples are not shuffled.
  std::optional<uint64_t> seed;
  /// Only a shuffled stream has a buffer.
  std::optional<int64_t> shuffle_buffer;

  bool operator==(const SampleOrder&) const = default;
};

/// The fields of a Schedule that have an effect for its kind. The others are 0.
struct RateSchedule {
  Schedule::Kind kind = Schedule::Kind::kConstant;
  int64_t warmup = 0;
  /// The factor of a step schedule, or the final rate of another.
  double target = 0;
  RunLength length;

  bool operator==(const RateSchedule&) const = default;
};

/// TrainerOptions::parameters and TrainerOptions::settings.
struct ParameterRules {
  std::vector<std::string> trained;
  std::vector<ParameterSettings> settings;

  bool operator==(const ParameterRules&) const = default;
};

/// A string is a value that only its maker understands, such as the fingerprint of the data.
using Setting =
    std::variant<int64_t, std::optional<double>, std::string, RunLength, SampleOrder, RateSchedule, ParameterRules>;

/// The settings, by the names under which checkpoints hold them.
using RunSettings = std::map<std::string, Setting>;

/// A run in f32 does not have this one.
inline constexpr const char* kPrecisionSetting = "precision";

RateSchedule effective_schedule(const Schedule& schedule, const RunLength& whole_run);

/// Collects the settings of a run, and checks `data` against the trainer's inputs.
absl::StatusOr<RunSettings> run_settings(const Trainer& trainer, const Data& data, const FitOptions& options);

}  // namespace lazuli
