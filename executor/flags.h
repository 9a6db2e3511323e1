// The command line: what its commands share, and each command's flags.
#pragma once

#include <absl/strings/numbers.h>

#include <CLI/CLI.hpp>
#include <string>

#include "lazuli/executor/commands/commands.h"

namespace lazuli::executor {

inline constexpr const char* kDistributedFlag = "--distributed";
inline constexpr const char* kPositionsGroup = "Chess positions";
inline constexpr const char* kFilterGroup = "Filtering positions";

/// Accepts a decimal integer from `least` up. On its own, CLI11 would read 010 as octal, wrap a negative seed, and cap
/// a number that is too long.
template <typename T>
CLI::Validator at_least(T least) {
  const auto normalize = [least](std::string& text) {
    T value = 0;
    if (!absl::SimpleAtoi(text, &value) || value < least)
      return absl::StrFormat("%s is not a whole number from %d", text, least);
    text = std::to_string(value);
    return std::string();
  };
  return {normalize, ""};
}

template <typename Target, typename T = int64_t>
CLI::Option* add_count(CLI::App& command, const char* name, Target& target, std::type_identity_t<T> least,
                       const char* help) {
  return command.add_option(name, target, help)->transform(at_least<T>(least))->type_name("N");
}

template <typename Target>
CLI::Option* add_number(CLI::App& command, const char* name, Target& target, const char* help) {
  return command.add_option(name, target, help)->check(CLI::Number.description(""))->type_name("X");
}

inline CLI::Option* as_file(CLI::Option* option) {
  return option->check([](const std::string& path) { return path.empty() ? "the file name is empty" : ""; })
      ->type_name("FILE");
}

template <typename Path>
CLI::Option* add_file(CLI::App& command, const char* name, Path& target, const char* help) {
  const auto set = [&target](const std::string& path) { target = path; };
  return as_file(command.add_option_function<std::string>(name, set, help));
}

/// One of `names`, which are in the order of the enumeration's values.
template <typename Enum, typename Target, size_t Count>
CLI::Option* add_choice(CLI::App& command, const char* name, Target& target,
                        const std::array<const char*, Count>& names, const char* help) {
  const std::vector<std::string> choices(names.begin(), names.end());
  const auto set = [&target, choices](const std::string& choice) {
    target = static_cast<Enum>(std::ranges::find(choices, choice) - choices.begin());
  };
  return command.add_option_function<std::string>(name, set, help)->check(CLI::IsMember(choices))->type_name("NAME");
}

template <typename Target>
CLI::Option* add_dtype(CLI::App& command, const char* name, Target& target, const std::vector<std::string>& choices,
                       const char* help) {
  const auto set = [&target](const std::string& choice) {
    const DType dtype = *dtype_named(choice);
    target = dtype;
  };
  return command.add_option_function<std::string>(name, set, help)->check(CLI::IsMember(choices))->type_name("TYPE");
}

inline void add_precision_flag(CLI::App& command, DType& precision) {
  add_dtype(command, "--precision", precision, {"f32", "bf16"},
            "What large matrix products round their inputs to [f32]");
}

void add_plugin_flags(CLI::App& command, DeviceFlags& flags);
void add_device_flags(CLI::App& command, DeviceFlags& flags);
CLI::Option* add_overwrite_flag(CLI::App& command, bool& overwrite);
CLI::Option* add_graph_argument(CLI::App& command, std::string& graph);
void add_graph_flags(CLI::App& command, CommonFlags& flags);
/// --column and --decimal.
void add_table_flags(CLI::App& command, TableOptions& table);
CLI::Option* add_format_flag(CLI::App& command, PositionFlags& flags);
/// --format, and the flags that make the target.
void add_position_flags(CLI::App& command, PositionFlags& flags);
void add_filter_flags(CLI::App& command, chess::FilterRules& rules);

void add_run_flags(CLI::App& command, RunFlags& flags);
void add_train_flags(CLI::App& command, CommonFlags& common, TrainFlags& flags);
void add_bench_flags(CLI::App& command, BenchFlags& flags);
void add_inspect_flags(CLI::App& command, InspectFlags& flags);
void add_convert_flags(CLI::App& command, ConvertFlags& flags);
void add_export_c_flags(CLI::App& command, ExportCFlags& flags);
void add_plot_flags(CLI::App& command, PlotFlags& flags);
/// The commands features, convert, eval, export and import.
void add_chess_commands(CLI::App& chess, ChessFlags& flags);

}  // namespace lazuli::executor
