#include "lazuli/train/run_record.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <xxhash.h>

#include <cmath>

#include "lazuli/device/status.h"
#include "lazuli/device/text.h"
#include "lazuli/io/graph_file.h"
#include "lazuli/io/safetensors.h"
#include "lazuli/train/batch_kinds.h"
#include "lazuli/train/run_settings.h"

namespace lazuli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPlaceNote = "fit.place";
constexpr const char* kSamplesNote = "fit.samples";
constexpr const char* kBestNote = "fit.best";

/// A note is a key and some numbers. The key stands for what they hold for, since a trainer may move on to other data.
std::string key_for(const std::string& context) {
  return absl::StrFormat("%016x", XXH3_64bits(context.data(), context.size()));
}

std::optional<std::vector<double>> read_note(Trainer& trainer, const char* name, const std::string& key, size_t count) {
  const auto note = trainer.notes().find(name);
  if (note == trainer.notes().end()) return std::nullopt;
  const std::vector<std::string> words = absl::StrSplit(note->second, ' ');
  if (words.size() != count + 1 || words[0] != key) return std::nullopt;
  std::vector<double> numbers(count);
  for (size_t i = 0; i < count; ++i) {
    if (!absl::SimpleAtod(words[i + 1], &numbers[i]) || !std::isless(std::abs(numbers[i]), 0x1p62)) return std::nullopt;
  }
  return numbers;
}

absl::Status check_checkpoint_options(const Graph& graph, const FitOptions& options) {
  if (options.checkpoint_every < 0 || options.keep < 0) return invalid("checkpoint_every and keep cannot be negative");
  if (options.checkpoint.empty() && (options.resume || options.checkpoint_every > 0))
    return invalid("resume and checkpoint_every need a checkpoint path");
  if (options.keep > 0 && options.checkpoint_every == 0) return invalid("keep needs checkpoint_every");
  if (!options.best.empty() && !options.validation) return invalid("keeping the best needs validation data");
  std::error_code ignored;
  if (!options.best.empty() && fs::weakly_canonical(fs::absolute(options.best, ignored), ignored) ==
                                   fs::weakly_canonical(fs::absolute(options.checkpoint, ignored), ignored)) {
    return invalid("%s cannot hold both the last checkpoint and the best", options.best.string());
  }
  for (const fs::path& path : {options.checkpoint, options.best}) {
    if (path.empty()) continue;
    LZ_RETURN_IF_ERROR(check_safetensors_path(path));
    LZ_RETURN_IF_ERROR(within("checkpoint", graph_document(graph).status()));
  }
  return absl::OkStatus();
}

fs::path numbered(fs::path path, int64_t step) {
  return path.replace_filename(absl::StrFormat("%s-%d%s", path.stem().string(), step, path.extension().string()));
}

}  // namespace

absl::StatusOr<RunRecord> RunRecord::open(Trainer& trainer, const Data& data, const std::string& validation_identity,
                                          const FitOptions& options) {
  LZ_RETURN_IF_ERROR(check_checkpoint_options(trainer.graph(), options));
  RunRecord record(trainer, options);
  LZ_ASSIGN_OR_RETURN(record.settings_, run_settings(trainer, data, options));
  if (!options.best.empty()) record.settings_["validation data"] = validation_identity;
  record.data_key_ = key_for(record.settings_["data"]);
  record.order_key_ = key_for(record.settings_["data"] + record.settings_["order"]);
  record.validation_key_ = key_for(validation_identity);
  LZ_RETURN_IF_ERROR(record.resume());

  if (const auto place = read_note(trainer, kPlaceNote, record.order_key_, 3))
    record.place_ = {std::llround((*place)[0]), std::llround((*place)[1]), std::llround((*place)[2])};
  if (const auto samples = read_note(trainer, kSamplesNote, record.data_key_, 1); samples && samples->front() >= 1)
    record.samples_ = std::llround(samples->front());
  if (const auto best = read_note(trainer, kBestNote, record.validation_key_, 1)) record.best_loss_ = best->front();
  return record;
}

absl::Status RunRecord::resume() {
  std::error_code ignored;  // The path has been checked.
  if (!options_->resume || !fs::exists(options_->checkpoint, ignored)) return absl::OkStatus();
  if (!options_->allow_changes) return trainer_->restore(options_->checkpoint, settings_);
  const double rate = trainer_->rate();
  LZ_RETURN_IF_ERROR(trainer_->restore(options_->checkpoint));
  return trainer_->set_rate(rate);
}

absl::StatusOr<int64_t> RunRecord::epoch_samples(const Data& data) {
  if (!samples_) {
    LZ_ASSIGN_OR_RETURN(samples_, count_epoch(data, trainer_->program().inputs(), options_->decode_threads));
  }
  return *samples_;
}

absl::Status RunRecord::save_due(const Progress& progress) {
  // The main checkpoint comes last. A run that is killed before it then writes the others again.
  const double loss = progress.validation_loss.value_or(NAN);
  if (!options_->best.empty() && loss < best_loss_.value_or(INFINITY)) {
    best_loss_ = loss;
    LZ_RETURN_IF_ERROR(save_to(options_->best));
  }
  const bool is_periodic = options_->checkpoint_every > 0 && progress.step % options_->checkpoint_every == 0;
  if (is_periodic && options_->keep > 0) LZ_RETURN_IF_ERROR(save_numbered(progress.step));
  return is_periodic || progress.step == progress.total_steps ? save() : absl::OkStatus();
}

absl::Status RunRecord::save() {
  return options_->checkpoint.empty() ? absl::OkStatus() : save_to(options_->checkpoint);
}

void RunRecord::write_notes() {
  Trainer::Texts& notes = trainer_->notes();
  notes[kPlaceNote] = absl::StrFormat("%s %d %d %d", order_key_, place_.epoch, place_.block, place_.sample);
  if (samples_) notes[kSamplesNote] = absl::StrFormat("%s %d", data_key_, *samples_);
  if (best_loss_) notes[kBestNote] = absl::StrFormat("%s %s", validation_key_, exact_text(*best_loss_));
}

absl::Status RunRecord::save_to(const fs::path& path) {
  write_notes();
  return trainer_->save(path, settings_);
}

absl::Status RunRecord::save_numbered(int64_t step) {
  LZ_RETURN_IF_ERROR(save_to(numbered(options_->checkpoint, step)));
  if (step / options_->checkpoint_every <= options_->keep) return absl::OkStatus();
  std::error_code ignored;  // One more old file is no reason to end a run.
  fs::remove(numbered(options_->checkpoint, step - options_->keep * options_->checkpoint_every), ignored);
  return absl::OkStatus();
}

}  // namespace lazuli
