// Saving and restoring a Trainer.
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/io/arrays/safetensors_reader.h"
#include "lazuli/io/file_kind.h"
#include "lazuli/io/files/files.h"
#include "lazuli/io/files/output_path.h"
#include "lazuli/io/graph_archive.h"
#include "lazuli/io/graph_file.h"
#include "lazuli/train/distributed/collectives.h"
#include "lazuli/train/optim/ranges.h"
#include "lazuli/train/trainer.h"

namespace lazuli {
namespace {

constexpr const char* kStepsKey = "lazuli.steps";
constexpr const char* kStateStartKey = "lazuli.state_start";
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

/// This release writes both documents, so how the saved one was spelt in its file makes no difference.
absl::Status check_same_graph(const Graph& saved, const Graph& now) {
  LZ_ASSIGN_OR_RETURN(const std::string saved_text, graph_document(saved));
  LZ_ASSIGN_OR_RETURN(const std::string text, graph_document(now));
  const std::vector<std::string> saved_lines = absl::StrSplit(saved_text, '\n');
  const std::vector<std::string> lines = absl::StrSplit(text, '\n');

  // A line without its comma. The brace that closes the document stands for nothing.
  const auto bare = [](const std::string& entry) {
    return entry == "}" ? "" : std::string(absl::StripSuffix(absl::StripAsciiWhitespace(entry), ","));
  };

  // Both documents end in the same lines, which stand nowhere else. So if they differ, they do before either ends.
  const auto [saved_line, line] = std::ranges::mismatch(saved_lines, lines, {}, bare, bare);
  if (saved_line == saved_lines.end() || line == lines.end()) return absl::OkStatus();

  const auto features = [&](const std::string& entry) {
    return entry.starts_with("  \"features\"") ? bare(entry) : "";
  };
  if (features(*saved_line) != features(*line))
    return cannot_resume(difference("the graph's feature set", features(*saved_line), features(*line)));
  return cannot_resume(difference("the graph", bare(*saved_line), bare(*line)) +
                       ". To go on with its own graph, give the checkpoint as the graph");
}

Trainer::Texts under_prefix(const Metadata& metadata, std::string_view prefix) {
  Trainer::Texts texts;
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(prefix)) texts[key.substr(prefix.size())] = value;
  }
  return texts;
}

template <typename T>
bool all_finite(std::span<const std::byte> bytes) {
  int any_bad = 0;  // Unlike a search, this is vectorised.
  for (const T value : std::span(reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)))
    any_bad |= std::isfinite(value) ? 0 : 1;
  return any_bad == 0;
}

/// Makes reading `tensor` fail with `refusal` if one of its values is infinite or NaN.
void refuse_unless_finite(SafetensorsContents::Tensor& tensor, const absl::Status& refusal) {
  if (!is_float(tensor.type.dtype)) return;
  const auto is_good = visit_dtype(tensor.type.dtype, []<typename T>(T) { return &all_finite<T>; });
  tensor.read = [read = std::move(tensor.read), is_good, refusal](ChunkSink sink) {
    return read([&](std::span<const std::byte> chunk) { return is_good(chunk) ? sink(chunk) : refusal; });
  };
}

/// The numbers that a checkpoint has beside its tensors.
struct Counters {
  int64_t steps = 0;
  int64_t state_start = 0;
  uint64_t seed = 0;
  double rate = 0;
};

absl::StatusOr<Counters> counters_in(Metadata metadata) {
  Counters counters;
  if (!absl::SimpleAtoi(metadata[kStepsKey], &counters.steps) || counters.steps < 0 ||
      !absl::SimpleAtoi(metadata[kSeedKey], &counters.seed) || !absl::SimpleAtod(metadata[kRateKey], &counters.rate)) {
    return invalid("cannot resume: it is a graph file with no training state");
  }
  const std::string& start = metadata.try_emplace(kStateStartKey, "0").first->second;
  if (!absl::SimpleAtoi(start, &counters.state_start) || counters.state_start < 0 ||
      counters.state_start > counters.steps)
    return invalid("cannot resume: %s cannot be %s", kStateStartKey, quote(start));
  LZ_RETURN_IF_ERROR(check_non_negative("its rate", counters.rate));
  return counters;
}

absl::Status check_same_run(Metadata saved, const Trainer& trainer, const Trainer::Texts& changed_settings) {
  std::vector<std::string> differences;
  const auto compare = [&](std::string_view what, const std::string& key, const std::string& value) {
    if (saved[key] != value) differences.push_back(difference(what, saved[key], value));
  };
  compare("the optimizer", kOptimizerKey, trainer.optimizer().name);
  compare("the name of the loss", kLossKey, trainer.options().loss);
  for (const auto& [name, value] : changed_settings) {
    differences.push_back(difference(name, saved[kSettingPrefix + name], value));
  }
  return differences.empty() ? absl::OkStatus() : cannot_resume(absl::StrJoin(differences, "; "));
}

/// Makes every check that restoring `trainer` could fail, so that it changes nothing unless it will succeed.
absl::StatusOr<SafetensorsReader> open_checkpoint(const std::filesystem::path& path, const Trainer& trainer,
                                                  absl::FunctionRef<Trainer::Texts(const Trainer::Texts&)> find_changes,
                                                  bool with_changes) {
  LZ_ASSIGN_OR_RETURN(SafetensorsReader file, SafetensorsReader::open(path));
  LZ_RETURN_IF_ERROR(file.verify());
  const Metadata& metadata = file.header().metadata;
  LZ_ASSIGN_OR_RETURN(const Graph saved, document_in(metadata));
  LZ_RETURN_IF_ERROR(counters_in(metadata).status());
  LZ_RETURN_IF_ERROR(check_same_graph(saved, trainer.graph()));
  LZ_RETURN_IF_ERROR(check_same_run(metadata, trainer, find_changes(under_prefix(metadata, kSettingPrefix))));

  for (const TensorRef& parameter : saved.parameters()) {
    LZ_RETURN_IF_ERROR(ParameterStore::of(trainer.parameters()).find(parameter.name()).status());
    LZ_RETURN_IF_ERROR(file.check_readable(parameter.name(), parameter.type()));
  }
  for (const auto& [name, buffer] : ParameterStore::of(trainer.program().state()).buffers()) {
    if (with_changes && !file.header().entries.contains(name)) continue;
    LZ_RETURN_IF_ERROR(within("cannot resume", file.check_readable(name, buffer.type())));
  }
  return file;
}

/// Only rank 0 has `file`. This returns its header on every rank.
absl::StatusOr<SafetensorsHeader> share_header(const Group& group, const SafetensorsReader* file) {
  if (group.size() == 1) return file->header();
  LZ_ASSIGN_OR_RETURN(const std::string text, from_rank_0(group, [&] { return file->header_text(); }));
  LZ_ASSIGN_OR_RETURN(const auto sizes,
                      Collectives::of(group).gather(file ? static_cast<double>(file->data_bytes()) : 0));
  return parse_header(text, static_cast<int64_t>(sizes[0]));
}

/// Fills `buffer` on every rank from the tensor `name` of `file`, which rank 0 alone has.
absl::Status load_tensor(const Group& group, const SafetensorsReader* file, const std::string& name,
                         const Buffer& buffer) {
  return write_in_chunks(buffer, [&](int64_t offset, std::span<std::byte> chunk) {
    if (file != nullptr) LZ_RETURN_IF_ERROR(file->read(name, buffer.type().dtype, offset, chunk));
    return group.size() > 1 ? Collectives::of(group).broadcast(chunk) : absl::OkStatus();
  });
}

absl::Status fill_with_zeros(int64_t /*offset*/, std::span<std::byte> chunk) {
  std::ranges::fill(chunk, std::byte{0});
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<SafetensorsContents> Trainer::checkpoint_contents(const Texts& settings) const {
  LZ_ASSIGN_OR_RETURN(SafetensorsContents archive, archive_graph(graph_, parameters()));

  // A step checks its gradients, but a user may have set such values, and a vast rate can overflow a weight.
  const auto guard = [&](const char* kind, const std::string& name) {
    refuse_unless_finite(archive.tensors.at(name),
                         error(absl::StatusCode::kAborted, "nothing is saved, since %s %s is not finite after step %d",
                               kind, quote(name), steps_));
  };
  for (const std::string& name : trained_) guard("parameter", name);
  for (const auto& [name, buffer] : ParameterStore::of(program_.state()).buffers()) {
    if (std::ranges::count(unstarted_, name) > 0) continue;
    archive.add(name, buffer);
    guard("the state", name);
  }

  archive.metadata[kStepsKey] = std::to_string(steps_);
  if (state_start_ > 0) archive.metadata[kStateStartKey] = std::to_string(state_start_);
  archive.metadata[kSeedKey] = std::to_string(options_.seed);
  archive.metadata[kRateKey] = exact_text(rate_);
  archive.metadata[kOptimizerKey] = optimizer_.name;
  archive.metadata[kLossKey] = options_.loss;
  for (const auto& [name, value] : settings) archive.metadata[kSettingPrefix + name] = value;
  for (const auto& [name, value] : notes_) archive.metadata[kNotePrefix + name] = value;
  return archive;
}

absl::Status Trainer::save(const std::filesystem::path& path, const Texts& settings) const {
  if (options_.group.rank() != 0) return absl::OkStatus();
  LZ_ASSIGN_OR_RETURN(const SafetensorsContents contents, checkpoint_contents(settings));
  const auto lock = ParameterStore::of(parameters()).lock_for_reading();
  return write_safetensors(path, contents);
}

absl::Status Trainer::restore(const std::filesystem::path& path, const Texts& settings) {
  // The caller's own settings are texts, and so are compared as texts.
  const auto find_changes = [&](const Texts& saved) {
    Texts changed = settings;
    std::erase_if(changed, [&](const auto& setting) {
      const auto found = saved.find(setting.first);
      return found == saved.end() ? setting.second.empty() : found->second == setting.second;
    });
    return changed;
  };
  return restore_from(path, find_changes, /*with_changes=*/false);
}

absl::Status Trainer::restore_with_changes(const std::filesystem::path& path) {
  return restore_from(path, [](const Texts& /*saved*/) { return Texts(); }, /*with_changes=*/true);
}

absl::Status Trainer::restore_from(const std::filesystem::path& path, FindChanges find_changes, bool with_changes) {
  const auto restore_here = [&]() -> absl::Status {
    if (options_.group.rank() != 0) return load_checkpoint(nullptr, with_changes);
    LZ_ASSIGN_OR_RETURN(const SafetensorsReader file,
                        within(path.string(), open_checkpoint(path, *this, find_changes, with_changes)));
    LZ_RETURN_IF_ERROR(within(path.string(), load_checkpoint(&file, with_changes)));
    own_checkpoints_[canonical_path(path)] = checksum_in(file.header());
    return absl::OkStatus();
  };
  return options_.group.agree(restore_here());
}

absl::StatusOr<Trainer::Texts> Trainer::settings_in(const std::filesystem::path& path) {
  LZ_RETURN_IF_ERROR(within(path.string(), LargeFile::open(path).status()));
  if (kind_of_file(path) != FileKind::kGraphWithWeights) return Texts();
  LZ_ASSIGN_OR_RETURN(const SafetensorsReader file, within(path.string(), SafetensorsReader::open(path)));
  LZ_RETURN_IF_ERROR(within(path.string(), file.verify()));
  return under_prefix(file.header().metadata, kSettingPrefix);
}

absl::Status Trainer::load_checkpoint(const SafetensorsReader* file, bool with_changes) {
  const Group& group = options_.group;
  LZ_ASSIGN_OR_RETURN(const SafetensorsHeader header, share_header(group, file));
  LZ_ASSIGN_OR_RETURN(const Counters counters, counters_in(header.metadata));

  ParameterStore& weights = ParameterStore::of(parameters());
  const auto lock = weights.lock_for_writing();
  for (const TensorRef& parameter : graph_.parameters()) {
    LZ_ASSIGN_OR_RETURN(const Buffer buffer, weights.find(parameter.name()));
    LZ_RETURN_IF_ERROR(load_tensor(group, file, parameter.name(), buffer));
  }

  unstarted_.clear();
  for (const auto& [name, buffer] : ParameterStore::of(program_.state()).buffers()) {
    const bool is_saved = header.entries.contains(name);
    if (!is_saved) unstarted_.push_back(name);
    LZ_RETURN_IF_ERROR(is_saved ? load_tensor(group, file, name, buffer) : write_in_chunks(buffer, fill_with_zeros));
  }

  steps_ = counters.steps;
  state_start_ = counters.state_start;
  if (!with_changes) {
    options_.seed = counters.seed;
    rate_ = counters.rate;
  }
  notes_ = under_prefix(header.metadata, kNotePrefix);
  return absl::OkStatus();
}

}  // namespace lazuli
