#pragma once

#include <map>
#include <string>
#include <vector>

#include "lazuli/chess/positions.h"

namespace lazuli::chess {

/// The name of the features that a graph has stored, or an empty string if it has none.
std::string stored_features(const Graph& graph);

/// Turns positions into a graph's features and labels.
class Encoder {
 public:
  static absl::StatusOr<Encoder> create(const Graph& graph, const PositionOptions& options);

  const std::vector<NamedType>& inputs() const { return inputs_; }
  std::map<std::string, std::string> settings() const;
  bool follows_progress() const { return final_wdl_ != wdl_; }
  /// As RecordSource::encode.
  absl::Status encode(std::span<const Position> positions, double progress, const Arrays& wanted) const;

 private:
  Features features_;
  std::vector<NamedType> inputs_;
  double wdl_ = 0;
  double final_wdl_ = 0;
  double eval_scale_ = 0;
  /// A table of sigmoid(score / eval_scale), indexed by the score's 16 bits.
  std::vector<double> expected_results_;
};

}  // namespace lazuli::chess
