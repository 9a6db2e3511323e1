// A training step as one compiled program: forward, backward and the optimiser's update.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lazuli/graph/program.h"
#include "lazuli/train/optimizer.h"

namespace lazuli {

struct TrainerOptions {
  /// Named tensors to compute in each step too, from the parameters before its update.
  std::vector<std::string> outputs;
  /// As in CompileOptions.
  bool optimize = true;
  /// With the number of the step, it decides what dropout drops.
  uint64_t seed = 0;
};

/// Minimises the objective of a graph's loss. One thread uses a Trainer at a time, but programs on other threads may
/// share its parameters. Once its largest batch has run, a step allocates nothing.
class Trainer {
 public:
  /// Facts about a run, such as its batch size, that a checkpoint records and that resuming has to repeat.
  using Settings = std::map<std::string, std::string>;

  /// With parameters of its own, as Parameters::create makes them from seed 0.
  static absl::StatusOr<Trainer> create(const Graph& graph, const Device& device, const Optimizer& optimizer,
                                        const TrainerOptions& options = {});
  static absl::StatusOr<Trainer> create(const Graph& graph, const Parameters& parameters, const Optimizer& optimizer,
                                        const TrainerOptions& options = {});

  /// Feeds a batch; see Program::bind and Program::upload.
  template <typename... Args>
  absl::Status bind(Args&&... args) {
    return program_.bind(std::forward<Args>(args)...);
  }
  absl::Status upload(std::string_view input) { return program_.upload(input); }

  double rate() const { return rate_.at(0); }
  absl::Status set_rate(double rate);

  /// Updates every trainable parameter, and running statistics, from the bound batch. After an error, such as a bad
  /// index or an objective that is not finite, nothing has changed, and the trainer can go on. `meanwhile` is called
  /// while the device works. It may bind and upload the next batch, but not otherwise use this.
  absl::Status step(absl::FunctionRef<void()> meanwhile = [] {});
  /// How many steps have succeeded.
  int64_t steps() const { return steps_; }
  /// The objective in the last of them, before its update.
  double loss() const { return loss_; }
  /// One of TrainerOptions::outputs; see Program::read.
  template <typename... Args>
  auto read(std::string_view output, Args&&... args) {
    return program_.read(output, std::forward<Args>(args)...);
  }

  /// Writes a checkpoint: a graph file that also holds the optimiser's state, the seed and the number of steps.
  absl::Status save(const std::filesystem::path& path, const Settings& settings = {}) const;
  /// Goes on from a checkpoint. If its graph, kind of optimiser or `settings` differ, it says how and changes nothing.
  absl::Status restore(const std::filesystem::path& path, const Settings& settings = {});

  /// A copy of the graph as it was given.
  const Graph& graph() const { return graph_; }
  const TrainerOptions& options() const { return options_; }
  const Parameters& parameters() const { return program_.parameters(); }
  const Program& program() const { return program_; }

 private:
  Trainer(const Graph& graph, const Optimizer& optimizer, TrainerOptions options, Program program, Array rate)
      : graph_(graph),
        optimizer_(optimizer),
        options_(std::move(options)),
        program_(std::move(program)),
        rate_(std::move(rate)) {}

  absl::Status read_loss();
  absl::Status restore_from(std::string_view bytes, Settings settings);

  Graph graph_;
  Optimizer optimizer_;
  TrainerOptions options_;
  Program program_;
  /// Bound to an input of the program.
  Array rate_;
  int64_t steps_ = 0;
  double loss_ = 0;
};

}  // namespace lazuli
