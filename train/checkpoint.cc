// Saving and restoring a Trainer.
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "lazuli/device/status.h"
#include "lazuli/graph/parameter_store.h"
#include "lazuli/io/files.h"
#include "lazuli/io/graph_archive.h"
#include "lazuli/io/graph_file.h"
#include "lazuli/train/trainer.h"
#include "lazuli/train/update_rules.h"

namespace lazuli {
namespace {

constexpr const char* kStepsKey = "lazuli.steps";
constexpr const char* kSeedKey = "lazuli.seed";
constexpr const char* kSettingPrefix = "lazuli.setting.";

absl::Status differs(std::string_view what, std::string_view saved, std::string_view now) {
  return error(absl::StatusCode::kFailedPrecondition,
               "cannot resume: the %s differs. The checkpoint has %s, but this run has %s", what, saved, now);
}

absl::Status check_same_graph(const Graph& saved, const Graph& now) {
  LZ_ASSIGN_OR_RETURN(const std::string saved_text, graph_document(saved));
  LZ_ASSIGN_OR_RETURN(const std::string text, graph_document(now));
  const std::vector<std::string> saved_lines = absl::StrSplit(saved_text, '\n');
  const std::vector<std::string> lines = absl::StrSplit(text, '\n');
  // Both end in the same lines, which stand nowhere else, so a difference lies within both.
  const auto [saved_line, line] = std::ranges::mismatch(saved_lines, lines);
  if (saved_line == saved_lines.end() || line == lines.end()) return absl::OkStatus();
  const auto bare = [](const std::string& entry) {
    return std::string(absl::StripSuffix(absl::StripAsciiWhitespace(entry), ","));
  };
  return differs("graph", bare(*saved_line), bare(*line));
}

}  // namespace

absl::Status Trainer::save(const std::filesystem::path& path, const Settings& settings) const {
  LZ_ASSIGN_OR_RETURN(GraphArchive archive, archive_graph(graph_, parameters()));
  LZ_ASSIGN_OR_RETURN(Arrays state, program_.state().get_all());
  archive.arrays.merge(state);
  archive.metadata[kStepsKey] = std::to_string(steps_);
  archive.metadata[kSeedKey] = std::to_string(options_.seed);
  for (const auto& [name, value] : settings) archive.metadata[kSettingPrefix + name] = value;
  archive.metadata[kSettingPrefix + std::string("optimizer")] = name_of(optimizer_);
  return write_safetensors(path, archive.arrays, archive.metadata);
}

absl::Status Trainer::restore(const std::filesystem::path& path, const Settings& settings) {
  LZ_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  return within(path.string(), restore_from(bytes, settings));
}

absl::Status Trainer::restore_from(std::string_view bytes, Settings settings) {
  LZ_ASSIGN_OR_RETURN(Safetensors file, parse_safetensors(bytes));
  LZ_ASSIGN_OR_RETURN(const Graph saved, graph_in(file));
  int64_t steps = 0;
  uint64_t seed = 0;
  if (!absl::SimpleAtoi(file.metadata[kStepsKey], &steps) || steps < 0 ||
      !absl::SimpleAtoi(file.metadata[kSeedKey], &seed)) {
    return invalid("cannot resume: it is a graph file with no training state");
  }
  LZ_RETURN_IF_ERROR(check_same_graph(saved, graph_));
  settings["optimizer"] = name_of(optimizer_);
  for (const auto& [name, value] : settings) {
    const std::string& saved_value = file.metadata[kSettingPrefix + name];
    if (saved_value != value)
      return differs("setting \"" + name + '"', saved_value.empty() ? "none" : saved_value, value);
  }

  Arrays weights;
  for (const Node& node : GraphData::of(saved).nodes) {
    if (node.kind == NodeKind::kParameter) weights[node.name] = *node.initial_values;
  }
  Arrays state;
  for (const auto& [name, buffer] : ParameterStore::of(program_.state()).buffers()) {
    LZ_ASSIGN_OR_RETURN(state[name], within("cannot resume", values_in(file, name, buffer.type())));
  }
  LZ_RETURN_IF_ERROR(parameters().set_all(weights));
  LZ_RETURN_IF_ERROR(program_.state().set_all(state));
  steps_ = steps;
  options_.seed = seed;
  return absl::OkStatus();
}

}  // namespace lazuli
