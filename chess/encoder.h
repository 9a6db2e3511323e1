#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lazuli/chess/features/standard_inputs.h"
#include "lazuli/chess/positions.h"

namespace lazuli::chess {

/// Turns positions into a graph's features and labels.
class Encoder {
 public:
  static absl::StatusOr<Encoder> create(const Graph& graph, const PositionOptions& options);

  const std::vector<NamedType>& inputs() const { return inputs_; }
  std::map<std::string, std::string> settings() const;
  bool follows_progress() const { return final_wdl_ != wdl_; }
  double eval_scale() const { return eval_scale_; }
  /// As RecordSource::encode.
  absl::Status encode(std::span<const Position> positions, double progress, const Arrays& wanted) const;

 private:
  absl::Status choose_features(const Graph& graph, const PositionOptions& options);
  void choose_labels(const Graph& graph);
  absl::Status fill_own_features(std::span<const Position> positions, const Arrays& wanted) const;
  absl::Status fill_label(const std::string& name, std::span<const Position> positions, double wdl,
                          const Array& values) const;

  /// One of these two is set.
  std::optional<StandardInputs> standard_features_;
  std::optional<Features> own_features_;
  std::vector<NamedType> inputs_;
  /// The names of those inputs that are labels.
  std::vector<std::string> labels_;
  /// Whether the graph takes these labels, and has no input `wdl` that would tell it when one is missing.
  bool needs_score_ = false;
  bool needs_result_ = false;

  double wdl_ = 0.25;
  double final_wdl_ = 0;
  double eval_scale_ = 400;
  /// A table of sigmoid(score / eval_scale), indexed by the score's 16 bits.
  std::vector<double> expected_results_;
};

}  // namespace lazuli::chess
