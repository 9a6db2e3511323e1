// Running a graph over a whole data set.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lazuli/compiler/program.h"

namespace lazuli {

struct EvaluatorOptions {
  /// The names of the tensors to compute. By default, the graph's outputs.
  std::optional<std::vector<std::string>> outputs;
  /// Adds the objective's gradient for each trainable parameter, as NAME.grad, and compiles for training.
  bool gradients = false;
  /// As in CompileOptions.
  bool optimize = true;
  /// Dropout drops what it would in the first step of a trainer with this seed.
  uint64_t seed = 0;
};

class Evaluator {
 public:
  static absl::StatusOr<Evaluator> create(const Graph& graph, const Parameters& parameters,
                                          const EvaluatorOptions& options = {});

  /// What the data has to hold.
  const std::vector<NamedType>& inputs() const { return program_.inputs(); }

  /// Returns the results that all of `data` would give as one batch. A `batch` other than 0 saves memory by running
  /// that many samples at a time. That never changes a result: it is refused if a node that is needed mixes samples.
  absl::StatusOr<Arrays> run(const Arrays& data, int64_t batch = 0);

 private:
  Evaluator(Program program, std::map<std::string, std::string> label_counts, absl::Status divisible, uint64_t seed)
      : program_(std::move(program)),
        label_counts_(std::move(label_counts)),
        divisible_(std::move(divisible)),
        seed_(seed) {}

  Program program_;
  /// For each output that is a mean over labels, the name of the output that counts those labels.
  std::map<std::string, std::string> label_counts_;
  /// OK if the batch can be cut into parts, and otherwise the reason why not.
  absl::Status divisible_;
  uint64_t seed_;
};

}  // namespace lazuli
