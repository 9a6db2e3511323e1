// A training step as one compiled program: forward, backward and the optimiser's update.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lazuli/compiler/program.h"
#include "lazuli/train/optim/optimizer.h"
#include "lazuli/train/step/trainer_options.h"

namespace lazuli {

class JointUpdate;
class SafetensorsReader;
class StepValues;
struct SafetensorsContents;
struct Share;

/// Minimises the objective of a graph's loss. One thread uses a Trainer at a time, but programs and other trainers may
/// share its parameters, on any thread. Once its largest batch has run, a step allocates nothing.
class Trainer {
 public:
  using Texts = std::map<std::string, std::string>;

  /// Creates a trainer with parameters of its own, which Parameters::create makes from the options' seed.
  static absl::StatusOr<Trainer> create(const Graph& graph, const Device& device, const Optimizer& optimizer,
                                        const TrainerOptions& options = {});
  static absl::StatusOr<Trainer> create(const Graph& graph, const Parameters& parameters, const Optimizer& optimizer,
                                        const TrainerOptions& options = {});

  /// Feeds a batch; see Program::bind and Program::upload.
  template <typename... Args>
  absl::Status bind(Args&&... args) {
    if (earlier_parts_) earlier_parts_->bind(args...).IgnoreError();  // The next line fails alike.
    return program_.bind(std::forward<Args>(args)...);
  }
  absl::Status upload(std::string_view input) { return earlier_parts_ ? absl::OkStatus() : program_.upload(input); }

  /// The rate of the next step, at first the optimiser's.
  double rate() const { return rate_; }
  absl::Status set_rate(double rate);

  /// Updates the trained parameters, and running statistics, from the bound batch. After an error, such as a bad
  /// index, or an objective, gradient or statistic that is not finite, nothing has changed, and the trainer can go on.
  /// `meanwhile` is called while the device works. It may bind and upload the next batch, but not otherwise use this.
  absl::Status step(absl::FunctionRef<void()> meanwhile = [] {});
  /// How many steps have succeeded.
  int64_t steps() const { return steps_; }
  /// The objective in the last successful step, before its update.
  double loss() const { return loss_; }
  /// One of TrainerOptions::outputs; see Program::read.
  template <typename... Args>
  auto read(std::string_view output, Args&&... args) {
    return program_.read(output, std::forward<Args>(args)...);
  }

  /// A loop's own state, such as its place in the data, which checkpoints keep. Names that start with "fit." are
  /// reserved.
  Texts& notes() { return notes_; }

  /// Writes a checkpoint: a graph file that also holds the optimiser's state, the rate, the seed, the number of steps,
  /// the notes, and `settings`, which are facts about the run such as its batch size. If a trained parameter or the
  /// state is not finite, it fails and leaves the file as it was. It needs no memory for copies of them.
  /// Of several ranks, rank 0 alone writes it, and alone reads it back.
  absl::Status save(const std::filesystem::path& path, const Texts& settings = {}) const;
  /// Continues from a checkpoint, with its weights, state, steps, rate, seed and notes. If its graph, loss, kind of
  /// optimiser or one of `settings` differs, the error says how, and nothing changes.
  absl::Status restore(const std::filesystem::path& path, const Texts& settings = {});
  /// Restores for a run that is meant to differ, and so compares no settings. The rate and the seed stay this
  /// trainer's. State that the checkpoint lacks, such as that of a parameter which was frozen, starts afresh.
  absl::Status restore_with_changes(const std::filesystem::path& path);
  /// The settings in a checkpoint. Other graph files have none.
  static absl::StatusOr<Texts> settings_in(const std::filesystem::path& path);

  /// A copy of the graph as it was given.
  const Graph& graph() const { return graph_; }
  const Optimizer& optimizer() const { return optimizer_; }
  const TrainerOptions& options() const { return options_; }
  const Parameters& parameters() const { return program_.parameters(); }
  const Program& program() const { return program_; }

  /// Internal: whether the batch is cut, and a batch normalisation therefore sees only a part of it.
  bool normalizes_by_parts() const { return normalizes_by_parts_; }

  /// Internal: what the trainer of a recipe's stage passes to that of the next. It outlives the compiled step.
  struct Handover {
    std::string optimizer;
    Parameters state;
    int64_t steps = 0;
    int64_t state_start = 0;
    Texts notes;
    std::map<std::filesystem::path, std::string> own_checkpoints;
  };
  /// Internal.
  Handover hand_over() const;
  /// Internal: has a new trainer go on from the steps of another on the same parameters. The optimiser starts afresh if
  /// it is of another kind, or if it is not to `keep_state`.
  absl::Status take_over(const Handover& earlier, bool keep_state);

 private:
  friend class CheckpointFiles;
  friend class RunRecord;

  /// Given the settings in a checkpoint, returns those of this run that differ from them.
  using FindChanges = absl::FunctionRef<Texts(const Texts& saved)>;

  Trainer(const Graph& graph, Optimizer optimizer, TrainerOptions options, Program program)
      : graph_(graph.clone()),
        optimizer_(std::move(optimizer)),
        options_(std::move(options)),
        program_(std::move(program)) {}

  static absl::StatusOr<Trainer> compile(const Graph& graph, const Parameters& parameters, const Optimizer& optimizer,
                                         const TrainerOptions& options);
  /// With several ranks, the tail of program_ at its current sizes. Otherwise null.
  JointUpdate* joint_update() const;
  /// Collective. Checks that all ranks would make the same step, connects them, and gives them rank 0's parameters.
  absl::Status start_together();

  /// Makes a step, and returns the objective of the whole batch.
  absl::StatusOr<double> run_step(absl::FunctionRef<void()> meanwhile);
  /// What this rank's parts of a batch add up to.
  struct StepTotals {
    /// Its term of the objective. If that is a mean over labels, it is their sum, which has yet to be divided by the
    /// labels of all ranks.
    double loss = 0;
    double labels = 0;
    /// Of the part that was launched last: its first sample, and its share of the batch.
    int64_t first_of_part = 0;
    double weight_of_part = 0;
  };
  /// Runs this rank's share of the batch, part by part, and leaves the last part running.
  absl::Status launch_parts(const Share& share, absl::FunctionRef<void()> meanwhile, StepTotals& totals);
  absl::Status finish_part(Program& program, StepTotals& totals) const;

  /// What save() writes. Reading a tensor of it fails if that should be finite and is not.
  absl::StatusOr<SafetensorsContents> checkpoint_contents(const Texts& settings) const;
  absl::Status restore_from(const std::filesystem::path& path, FindChanges find_changes, bool with_changes);
  /// Loads a checkpoint that has passed its checks. `file` is null on the ranks other than 0.
  absl::Status load_checkpoint(const SafetensorsReader* file, bool with_changes);

  Graph graph_;
  Optimizer optimizer_;
  TrainerOptions options_;
  Program program_;
  /// The program for each part of a batch but the last.
  std::optional<Program> earlier_parts_;
  std::shared_ptr<const StepValues> values_;
  std::vector<std::string> trained_;
  /// The state tensors for which restore_with_changes has found no values. The next step starts them afresh.
  std::vector<std::string> unstarted_;
  Texts notes_;
  /// The checksum of each file that this trainer was restored from or that fit() has saved it to, by canonical path.
  std::map<std::filesystem::path, std::string> own_checkpoints_;
  bool weighs_by_labels_ = false;
  bool normalizes_by_parts_ = false;
  /// Whether the ranks' devices differ, so that their updates may differ in the last bits.
  bool ranks_may_drift_ = false;
  double rate_ = 0;
  int64_t steps_ = 0;
  /// The steps that were made before the optimiser's state began. Its rule counts steps from there.
  int64_t state_start_ = 0;
  double loss_ = 0;
};

}  // namespace lazuli
