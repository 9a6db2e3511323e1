#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "lazuli/executor/flags.h"

namespace lazuli::executor {
namespace {

/// The name may have colons too, so the other parts are taken from the end.
chess::ExportedTensor parse_exported_tensor(const std::string& text, bool truncate) {
  std::vector<std::string> parts = absl::StrSplit(text, ':');
  chess::ExportedTensor tensor = {.round = !truncate};
  for (; parts.size() > 2; parts.pop_back()) {
    if (parts.back() == "round" || parts.back() == "truncate") {
      tensor.round = parts.back() == "round";
    } else if (parts.back() == "transpose") {
      tensor.transpose = true;
    } else {
      break;
    }
  }
  if (double multiplier = 0; parts.size() > 2 && absl::SimpleAtod(parts.back(), &multiplier)) {
    tensor.multiplier = multiplier;
    parts.pop_back();
  }
  const auto& types = chess::ExportedTensor::kTypeNames;
  const auto* const type = std::ranges::find(types, parts.back());
  if (parts.size() < 2 || type == types.end())
    throw CLI::ValidationError("--tensor",
                               "expected NAME:i8|i16|i32|f32[:MULTIPLIER][:round|:truncate][:transpose], not " + text);
  tensor.type = static_cast<chess::ExportedTensor::Type>(type - types.begin());
  parts.pop_back();
  tensor.name = absl::StrJoin(parts, ":");
  return tensor;
}

void add_features_flags(CLI::App& command, ChessFlags& flags) {
  add_file(command, "FILE", flags.data, "Positions")->required();
  add_position_flags(command, flags.positions)->required();
  add_file(command, "--graph", flags.graph, "Take the feature set from this graph [768 features, 8 output buckets]");
  add_file(command, "--out", flags.out, "The safetensors file to write")->required();
  add_overwrite_flag(command, flags.overwrite);
}

CLI::Option* add_scale_flag(CLI::App& command, ChessFlags& flags) {
  return add_number(command, "--eval-scale", flags.eval_scale,
                    "The centipawns that an output of 1 is [as trained, or 400]")
      ->check(CLI::PositiveNumber.description(""));
}

void add_eval_flags(CLI::App& command, ChessFlags& flags) {
  add_graph_argument(command, flags.graph);
  command.add_option("FEN", flags.fens, "In quotes; may repeat")->required();
  command.add_option("--output", flags.output, "The tensor that is the score [the graph's first output]")
      ->type_name("NAME");
  add_scale_flag(command, flags);
}

void add_export_flags(CLI::App& command, ChessFlags& flags) {
  add_graph_argument(command, flags.graph);
  add_file(command, "--out", flags.out, "The file for the engine")->required();
  add_overwrite_flag(command, flags.overwrite);
  // Options take effect in the order in which they are added, so --tensor knows of these.
  CLI::Option* const round =
      command.add_flag("--round")->description("Round to the nearest integer, which is the default");
  command.add_flag("--truncate", flags.truncate, "Round towards zero instead, for the bytes that bullet writes")
      ->excludes(round);
  const auto add = [&flags](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) flags.layout.push_back(parse_exported_tensor(text, flags.truncate));
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--tensor", add, "In the file's order [l0w:i16:255 l0b:i16:255 l1w:i16:64:transpose l1b:i16:16320]")
      ->type_name("NAME:TYPE[:MULTIPLIER][:round|:truncate][:transpose]")
      ->allow_extra_args(false);
  CLI::Option* const data = add_file(command, "--data", flags.data, "Also report how much the scores of these change");
  add_choice<chess::Format>(command, "--format", flags.positions.format, chess::kFormatNames, "Of --data")->needs(data);
  add_scale_flag(command, flags)->needs(data);
}

void add_import_flags(CLI::App& command, ChessFlags& flags) {
  add_graph_argument(command, flags.graph);
  add_file(command, "WEIGHTS", flags.data, "The weights.bin of a bullet checkpoint")->required();
  add_file(command, "--out", flags.out, "The safetensors file to write")->required();
  add_overwrite_flag(command, flags.overwrite);
}

}  // namespace

void add_chess_commands(CLI::App& chess, ChessFlags& flags) {
  chess.require_subcommand(1);
  add_features_flags(*chess.add_subcommand("features", "Write every position's inputs and score"), flags);
  add_eval_flags(*chess.add_subcommand("eval", "Print a position's score in centipawns, from the mover's side"), flags);
  add_export_flags(*chess.add_subcommand("export", "Write the integers that an engine loads"), flags);
  add_import_flags(*chess.add_subcommand("import", "Give a graph the weights that bullet has trained"), flags);
}

}  // namespace lazuli::executor
