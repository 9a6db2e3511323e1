// Saving and restoring a Trainer.
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cmath>

#include "lazuli/device/collectives.h"
#include "lazuli/device/status.h"
#include "lazuli/device/text.h"
#include "lazuli/graph/parameter_store.h"
#include "lazuli/io/files.h"
#include "lazuli/io/graph_archive.h"
#include "lazuli/io/graph_file.h"
#include "lazuli/train/ranges.h"
#include "lazuli/train/trainer.h"

namespace lazuli {
namespace {

constexpr const char* kStepsKey = "lazuli.steps";
constexpr const char* kSeedKey = "lazuli.seed";
constexpr const char* kRateKey = "lazuli.rate";
constexpr const char* kOptimizerKey = "lazuli.optimizer";
constexpr const char* kLossKey = "lazuli.loss";
constexpr const char* kSettingPrefix = "lazuli.setting.";
constexpr const char* kNotePrefix = "lazuli.note.";

std::string difference(std::string_view what, std::string_view saved, std::string_view now) {
  return formatted("%s differs: the checkpoint has %s, but this run has %s", what, saved.empty() ? "none" : saved,
                   now.empty() ? "none" : now);
}

absl::Status cannot_resume(std::string_view reason) {
  return error(absl::StatusCode::kFailedPrecondition, "cannot resume: %s", reason);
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
  const auto features = [&](const std::string& entry) {
    return entry.starts_with("  \"features\"") ? bare(entry) : "";
  };
  if (features(*saved_line) != features(*line))
    return cannot_resume(difference("the graph's feature set", features(*saved_line), features(*line)));
  return cannot_resume(difference("the graph", bare(*saved_line), bare(*line)));
}

Trainer::Texts under_prefix(const Metadata& metadata, std::string_view prefix) {
  Trainer::Texts texts;
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(prefix)) texts[key.substr(prefix.size())] = value;
  }
  return texts;
}

bool is_finite(const Array& values) {
  const auto finite = [](auto value) { return std::isfinite(value); };
  return values.dtype() == DType::kF64 ? std::ranges::all_of(values.values<double>(), finite)
                                       : std::ranges::all_of(values.values<float>(), finite);
}

}  // namespace

absl::Status Trainer::save(const std::filesystem::path& path, const Texts& settings) const {
  if (options_.group.rank() != 0) return absl::OkStatus();
  LZ_ASSIGN_OR_RETURN(GraphArchive archive, archive_graph(graph_, parameters()));
  // A gradient can be NaN although the objective is finite. No step has failed then, but the next one would.
  for (const std::string& name : trained_) {
    if (is_finite(archive.arrays[name])) continue;
    return error(absl::StatusCode::kAborted, "%s: not written, since parameter %s is not finite after step %d",
                 path.string(), quote(name), steps_);
  }
  LZ_ASSIGN_OR_RETURN(Arrays state, program_.state().get_all());
  for (const std::string& name : unstarted_) state.erase(name);
  archive.arrays.merge(state);
  archive.metadata[kStepsKey] = std::to_string(steps_);
  archive.metadata[kSeedKey] = std::to_string(options_.seed);
  archive.metadata[kRateKey] = exact_text(rate_);
  archive.metadata[kOptimizerKey] = optimizer_.name;
  archive.metadata[kLossKey] = options_.loss;
  for (const auto& [name, value] : settings) archive.metadata[kSettingPrefix + name] = value;
  for (const auto& [name, value] : notes_) archive.metadata[kNotePrefix + name] = value;
  return write_safetensors(path, archive.arrays, archive.metadata);
}

absl::Status Trainer::restore(const std::filesystem::path& path, const Texts& settings) {
  return restore_from(path, settings, /*with_changes=*/false);
}

absl::Status Trainer::restore_with_changes(const std::filesystem::path& path) {
  return restore_from(path, {}, /*with_changes=*/true);
}

absl::Status Trainer::restore_from(const std::filesystem::path& path, const Texts& settings, bool with_changes) {
  LZ_ASSIGN_OR_RETURN(const std::string bytes, from_rank_0(options_.group, [&] { return read_file(path); }));
  return options_.group.agree(within(path.string(), restore_bytes(bytes, settings, with_changes)));
}

absl::StatusOr<Trainer::Texts> Trainer::settings_in(const std::filesystem::path& path) {
  LZ_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  if (!looks_like_safetensors(bytes)) return Texts();
  LZ_ASSIGN_OR_RETURN(const Safetensors file, within(path.string(), parse_safetensors(bytes)));
  return under_prefix(file.metadata, kSettingPrefix);
}

absl::Status Trainer::restore_bytes(std::string_view bytes, const Texts& settings, bool with_changes) {
  LZ_ASSIGN_OR_RETURN(Safetensors file, parse_safetensors(bytes));
  LZ_ASSIGN_OR_RETURN(const Graph saved, graph_in(file));
  int64_t steps = 0;
  uint64_t seed = 0;
  double rate = 0;
  if (!absl::SimpleAtoi(file.metadata[kStepsKey], &steps) || steps < 0 ||
      !absl::SimpleAtoi(file.metadata[kSeedKey], &seed) || !absl::SimpleAtod(file.metadata[kRateKey], &rate)) {
    return invalid("cannot resume: it is a graph file with no training state");
  }
  LZ_RETURN_IF_ERROR(check_size("its rate", rate));
  LZ_RETURN_IF_ERROR(check_same_graph(saved, graph_));
  std::vector<std::string> differences;
  const auto compare = [&](std::string_view what, const std::string& key, const std::string& value) {
    if (file.metadata[key] != value) differences.push_back(difference(what, file.metadata[key], value));
  };
  compare("the optimizer", kOptimizerKey, optimizer_.name);
  compare("the name of the loss", kLossKey, options_.loss);
  for (const auto& [name, value] : settings) compare(name, kSettingPrefix + name, value);
  if (!differences.empty()) return cannot_resume(absl::StrJoin(differences, "; "));

  Arrays weights;
  for (const Node& node : GraphData::of(saved).nodes) {
    if (node.kind == NodeKind::kParameter) weights[node.name] = *node.initial_values;
  }
  Arrays state;
  std::vector<std::string> unstarted;
  for (const auto& [name, buffer] : ParameterStore::of(program_.state()).buffers()) {
    const TensorType& type = buffer.type();
    const bool starts_afresh = with_changes && !file.tensors.contains(name);
    if (starts_afresh) unstarted.push_back(name);
    LZ_ASSIGN_OR_RETURN(state[name], starts_afresh ? Array::zeros(type.dtype, type.shape)
                                                   : within("cannot resume", values_in(file, name, type)));
  }
  LZ_RETURN_IF_ERROR(parameters().set_all(weights));
  LZ_RETURN_IF_ERROR(program_.state().set_all(state));
  steps_ = steps;
  if (!with_changes) {
    options_.seed = seed;
    rate_ = rate;
  }
  unstarted_ = std::move(unstarted);
  notes_ = under_prefix(file.metadata, kNotePrefix);
  return absl::OkStatus();
}

}  // namespace lazuli
