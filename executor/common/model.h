// The graph that a command works on.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "lazuli/executor/common/attached_head.h"
#include "lazuli/executor/common/attached_loss.h"
#include "lazuli/lazuli.h"

namespace lazuli::executor {

struct CommonFlags {
  std::string graph;
  std::map<std::string, int64_t> dims;
  HeadFlags head;
  LossFlags loss;
  uint64_t seed = 0;
  int optimization = 1;

  bool optimize() const { return optimization > 0; }
};

/// Where an ONNX model finds the sizes that it cannot leave free.
struct DataFiles {
  std::string file;
  /// An npy file, by the name of its input.
  std::map<std::string, std::string> inputs;
  /// Whether the samples will be taken in batches, so that their number is no size of the model.
  bool is_cut = false;
};

struct Model {
  Graph graph;
  Parameters parameters;
};

/// Calls `load` with the sizes of --dim and, if `file` is an ONNX model, the shapes of the data.
absl::Status load_with_sizes(const std::string& file, const CommonFlags& flags, const DataFiles& data,
                             absl::FunctionRef<absl::Status(const LoadOptions&)> load);

absl::StatusOr<Graph> open_graph(const CommonFlags& flags, const DataFiles& data = {});
absl::StatusOr<Model> load_model(const Device& device, const CommonFlags& flags, const DataFiles& data = {});

/// Frees the graph's own copy of the weights, for a command that from here on reads only the parameters. Returns
/// the bytes that it had.
int64_t drop_loaded_values(const Model& model);

}  // namespace lazuli::executor
