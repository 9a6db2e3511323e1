// The executor's commands, and the structs into which executor/flags.h parses their flags. Results go to standard
// output.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lazuli/chess/nets/engine_files.h"
#include "lazuli/executor/common/data_files.h"
#include "lazuli/executor/common/model.h"
#include "lazuli/executor/common/outputs.h"
#include "lazuli/executor/common/with_device.h"
#include "lazuli/lazuli.h"
#include "lazuli/train/optim/named_optimizers.h"

namespace lazuli::executor {

struct RunFlags {
  std::string data;
  PositionFlags positions;
  TableOptions table;
  /// Each is NAME=FILE.
  std::vector<std::string> inputs;
  std::string out;
  std::vector<std::string> outputs;
  bool grads = false;
  int64_t batch = 0;
  bool overwrite = false;
};

struct TrainFlags {
  /// The file of --recipe, if any, and whether it could be read.
  std::string recipe_file;
  absl::Status recipe_status;
  /// What that file says, if there is one, with the flags for the whole run written over it.
  Recipe recipe;

  /// These make up the only stage of a run without a recipe. With one, they replace the data of all its stages, and
  /// their batch, and scale their lengths.
  std::vector<std::string> data;
  std::vector<std::string> valid;
  PositionFlags positions;
  OptimizerChoice optimizer;
  std::optional<int64_t> batch;
  Stage stage;

  bool distributed = false;
};

struct BenchFlags {
  std::vector<std::string> data;
  PositionFlags positions;
  TableOptions table;
  std::string mode = "train";
  std::string optimizer = "adamw";
  DType precision = DType::kF32;
  int64_t batch = 0;
  bool json = false;
};

struct InspectFlags {
  /// If empty, "infer" for a graph with outputs, else "train".
  std::string mode;
  int64_t batch = 128;
  /// If given, only the program after this pass of the compiler is printed.
  std::optional<std::string> after;
  bool operations = false;
  bool kernels = false;
  bool source = false;
  bool graphviz = false;
  bool json = false;
};

struct ConvertFlags {
  std::string data;
  std::string out;
  /// If given, `out` is a copy of this ONNX file.
  std::string original;
  std::optional<DType> weights;
  /// Each is INPUT=OUTPUT.
  std::vector<std::string> state;
  bool overwrite = false;
};

struct ExportCFlags {
  std::string name = "net";
  std::string out;
  /// If empty, the weights go into the source.
  std::string weights_file;
  std::vector<std::string> outputs;
  bool overwrite = false;
};

struct ConformanceFlags {
  /// A part of the names of the cases to run.
  std::string only;
};

struct PlotFlags {
  std::vector<std::string> logs;
  std::string out;
  bool overwrite = false;
};

/// Each command of `lazuli chess` has some of these.
struct ChessFlags {
  std::string graph;
  std::string data;
  PositionFlags positions;
  std::string out;
  /// Those that convert reads.
  std::vector<std::string> files;
  uint64_t seed = 0;
  std::vector<std::string> fens;
  bool quantized = false;
  std::string output;
  std::optional<double> eval_scale;
  std::vector<ExportedTensor> layout;
  /// Applies to the graph's own layout or the standard one, and to each tensor that says neither "round" nor
  /// "truncate".
  bool truncate = false;
  bool overwrite = false;
};

absl::Status run(const Device& device, const CommonFlags& common, const RunFlags& flags);
absl::Status train(const Device& device, const CommonFlags& common, const TrainFlags& flags);
absl::Status bench(const Device& device, const CommonFlags& common, const BenchFlags& flags);
absl::Status inspect(const Device& device, const CommonFlags& common, const InspectFlags& flags);
absl::Status convert(const Device& device, const CommonFlags& common, const ConvertFlags& flags);
absl::Status export_as_c(const Device& device, const CommonFlags& common, const ExportCFlags& flags);
absl::Status conformance(const Device& device, const ConformanceFlags& flags);
absl::Status devices(const DeviceFlags& flags);
absl::Status plot(const PlotFlags& flags);
absl::Status chess_features(const ChessFlags& flags);
absl::Status chess_convert(const ChessFlags& flags);
absl::Status chess_eval(const Device& device, const ChessFlags& flags);
absl::Status chess_export(const Device& device, const ChessFlags& flags);
absl::Status chess_import(const Device& device, const ChessFlags& flags);

}  // namespace lazuli::executor
