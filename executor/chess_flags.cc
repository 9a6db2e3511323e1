#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "lazuli/executor/flags.h"

namespace lazuli::executor {
namespace {

/// The name may have colons too, so the other parts are taken from the end.
ExportedTensor parse_exported_tensor(const std::string& text, bool truncate) {
  std::vector<std::string> parts = absl::StrSplit(text, ':');
  ExportedTensor tensor = {.round = !truncate};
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
  const auto& types = ExportedTensor::kTypeNames;
  const auto* const type = std::ranges::find(types, parts.back());
  if (parts.size() < 2 || type == types.end())
    throw CLI::ValidationError("--tensor",
                               "expected NAME:i8|i16|i32|f32[:MULTIPLIER][:round|:truncate][:transpose], not " + text);
  tensor.type = static_cast<ExportedTensor::Type>(type - types.begin());
  parts.pop_back();
  tensor.name = absl::StrJoin(parts, ":");
  return tensor;
}

void add_features_flags(CLI::App& command, ChessFlags& flags) {
  add_file(command, "FILE", flags.data, "Positions")->required();
  add_position_flags(command, flags.positions);
  add_file(command, "--graph", flags.graph,
           "Take the features and inputs from this graph [768 features, 8 output buckets]");
  add_file(command, "--out", flags.out, "The safetensors file to write")->required();
  add_overwrite_flag(command, flags.overwrite);
}

void add_conversion_flags(CLI::App& command, ChessFlags& flags) {
  as_file(command.add_option("FILE", flags.files, "Positions in any format, or - for standard input; may repeat"))
      ->required();
  add_file(command, "--out", flags.out, "The bulletformat file to write")->required();
  add_overwrite_flag(command, flags.overwrite);
  add_format_flag(command, flags.positions);
  add_filter_flags(command, flags.positions.options.rules);
  add_count<uint64_t, uint64_t>(command, "--seed", flags.seed, 0, "For the rules that skip at random [0]")
      ->group(kFilterGroup);
}

CLI::Option* add_scale_flag(CLI::App& command, ChessFlags& flags) {
  return add_number(command, "--eval-scale", flags.eval_scale,
                    "The centipawns that an output of 1 is [as trained, or 400]")
      ->check(CLI::PositiveNumber.description(""));
}

/// Returns --truncate and --tensor.
std::array<CLI::Option*, 2> add_layout_flags(CLI::App& command, ChessFlags& flags) {
  // Options take effect in the order in which they are added, so --tensor knows of --truncate.
  CLI::Option* const truncate =
      command.add_flag("--truncate", flags.truncate, "Round weights towards zero, for the bytes that bullet writes");
  const auto add = [&flags](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) flags.layout.push_back(parse_exported_tensor(text, flags.truncate));
  };
  CLI::Option* const tensor = command.add_option_function<std::vector<std::string>>(
      "--tensor", add,
      "In the file's order [the graph's export, or l0w:i16:255 l0b:i16:255 l1w:i16:64:transpose l1b:i16:16320]");
  return {truncate, tensor->type_name("NAME:TYPE[:MULTIPLIER][:round|:truncate][:transpose]")->allow_extra_args(false)};
}

void add_eval_flags(CLI::App& command, ChessFlags& flags) {
  add_graph_argument(command, flags.graph);
  command.add_option("FEN", flags.fens, "In quotes; may repeat")->required();
  command.add_option("--output", flags.output, "The tensor that is the score [the graph's first output]")
      ->type_name("NAME");
  add_scale_flag(command, flags);
  CLI::Option* const quantized = command.add_flag("--quantised,--quantized", flags.quantized,
                                                  "Compute in the integers of the export, as an engine does");
  for (CLI::Option* option : add_layout_flags(command, flags)) option->needs(quantized);
}

void add_export_flags(CLI::App& command, ChessFlags& flags) {
  add_graph_argument(command, flags.graph);
  add_file(command, "--out", flags.out, "The file for the engine")->required();
  add_overwrite_flag(command, flags.overwrite);
  CLI::Option* const round =
      command.add_flag("--round")->description("Round weights to the nearest integer, which is the default");
  add_layout_flags(command, flags)[0]->excludes(round);
  CLI::Option* const data = add_file(command, "--data", flags.data, "Also report how much the scores of these change");
  add_format_flag(command, flags.positions)->needs(data);
  add_scale_flag(command, flags)->needs(data);
}

void add_import_flags(CLI::App& command, ChessFlags& flags) {
  add_file(command, "NET", flags.graph, "A .nnue file of Stockfish, or a graph for WEIGHTS")->required();
  add_file(command, "WEIGHTS", flags.data, "The weights.bin of a bullet checkpoint");
  add_file(command, "--out", flags.out, "The safetensors file to write")->required();
  add_overwrite_flag(command, flags.overwrite);
}

}  // namespace

CLI::Option* add_format_flag(CLI::App& command, PositionFlags& flags) {
  return add_choice<chess::Format>(command, "--format", flags.format, chess::kFormatNames,
                                   "[as each file's contents say]")
      ->group(kPositionsGroup);
}

void add_position_flags(CLI::App& command, PositionFlags& flags) {
  add_format_flag(command, flags);
  add_number(command, "--wdl", flags.options.wdl, "The share of the game's result in the target [the graph's, or 0.25]")
      ->group(kPositionsGroup);
  add_number(command, "--eval-scale", flags.options.eval_scale,
             "The centipawns that an output of 1 is [the graph's, or 400]")
      ->group(kPositionsGroup);
}

void add_filter_flags(CLI::App& command, chess::FilterRules& rules) {
  // This takes effect first, since it is added first. The other flags then change its rules.
  const auto start_from = [&rules](const std::string& name) {
    const auto& names = chess::kFilterPresetNames;
    const auto* const found = std::ranges::find(names, name == "true" ? "quiet" : name);
    if (found == names.end())
      throw CLI::ValidationError("expected one of " + quoted_list(names) + ", not " + quote(name));
    rules = chess::filter_preset(found - names.begin());
  };
  command.add_flag("--filter")
      ->description(
          "Drop plies before 16, checks, captures, promotions and scores beyond 10000. --filter=stockfish skips as "
          "Stockfish's trainer does")
      ->each(start_from)
      ->group(kFilterGroup);

  for (const chess::FilterSetting& setting : chess::kFilterSettings) {
    const std::string flag = absl::StrFormat("--%s", setting.name);
    if (const auto* const number = std::get_if<int chess::FilterRules::*>(&setting.member)) {
      add_count<int, int>(command, flag.c_str(), rules.**number, 0, setting.help)->group(kFilterGroup);
    } else {
      bool& is_on = rules.*std::get<bool chess::FilterRules::*>(setting.member);
      command.add_flag(absl::StrFormat("%s,!--no-%s", flag, setting.name), is_on, setting.help)->group(kFilterGroup);
    }
  }
}

void add_chess_commands(CLI::App& chess, ChessFlags& flags) {
  chess.require_subcommand(1);
  add_features_flags(*chess.add_subcommand("features", "Write every position's inputs and score"), flags);
  add_conversion_flags(*chess.add_subcommand("convert", "Write positions as bulletformat"), flags);
  add_eval_flags(*chess.add_subcommand("eval", "Print a position's score in centipawns, from the mover's side"), flags);
  add_export_flags(*chess.add_subcommand("export", "Write the integers that an engine loads"), flags);
  add_import_flags(*chess.add_subcommand("import", "Read a network of Stockfish, or weights that bullet has trained"),
                   flags);
}

}  // namespace lazuli::executor
