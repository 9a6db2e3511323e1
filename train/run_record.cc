#include "lazuli/train/run_record.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/io/arrays/safetensors_reader.h"
#include "lazuli/io/files/output_path.h"
#include "lazuli/io/graph_archive.h"
#include "lazuli/io/graph_file.h"
#include "lazuli/train/data/batch_kinds.h"
#include "lazuli/train/distributed/collectives.h"
#include "lazuli/train/stored_settings.h"

namespace lazuli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kEpochNote = "fit.epoch";
constexpr const char* kPlaceNote = "fit.place";
constexpr const char* kSamplesNote = "fit.samples";
constexpr const char* kStartNote = "fit.start";
constexpr const char* kEndNote = "fit.end";
/// The best checkpoint records its own loss, since the main one may lag behind it.
constexpr const char* kBestSetting = "best_loss";
/// The steps between two timed checkpoints take at least this many times as long as writing one. That keeps their cost
/// under 1%, even if one save takes twice as long as the one before.
constexpr double kTrainingPerSaving = 200;

/// A note is a key and then some numbers. The key is a hash of the context in which the numbers are valid, since a
/// trainer may move on to other data.
std::string key_for(const std::string& context) {
  return formatted("%016x", XXH3_64bits(context.data(), context.size()));
}

/// Without a `key`, it reads the note whatever its context.
template <typename Number, size_t Count = 1>
std::optional<std::array<Number, Count>> read_note(const Trainer::Texts& notes, const char* name,
                                                   const std::optional<std::string>& key) {
  const auto note = notes.find(name);
  if (note == notes.end()) return std::nullopt;
  const std::vector<std::string> words = absl::StrSplit(note->second, ' ');
  if (words.size() != Count + 1 || (key && words[0] != *key)) return std::nullopt;
  std::array<Number, Count> numbers;
  for (size_t i = 0; i < Count; ++i) {
    const std::string& word = words[i + 1];
    if (std::from_chars(word.data(), word.data() + word.size(), numbers[i]).ec != std::errc()) return std::nullopt;
  }
  return numbers;
}

absl::Status check_checkpoint_options(const Graph& graph, const FitOptions& options) {
  if (options.checkpoint_every < 0 || options.keep < 0) return invalid("checkpoint_every and keep cannot be negative");
  if (options.checkpoint.empty() && (options.resume || options.checkpoint_every > 0))
    return invalid("resume and checkpoint_every need a checkpoint path");
  if (options.keep > 0 && options.checkpoint_every == 0) return invalid("keep needs checkpoint_every");
  if (!options.best.empty() && !options.validation) return invalid("keeping the best needs validation data");
  if (!(options.checkpoint_seconds >= 0)) return invalid("checkpoint_seconds cannot be %g", options.checkpoint_seconds);
  if (!options.best.empty() && canonical_path(options.best) == canonical_path(options.checkpoint)) {
    return invalid("%s cannot hold both the last checkpoint and the best", options.best.string());
  }
  for (const fs::path& path : {options.checkpoint, options.best}) {
    if (path.empty()) continue;
    LZ_RETURN_IF_ERROR(check_output_path(path, OutputFormat::kSafetensors));
    LZ_RETURN_IF_ERROR(within("checkpoint", graph_document(graph).status()));
  }
  return absl::OkStatus();
}

bool holds_graph(const fs::path& checkpoint, const Graph& graph) {
  const absl::StatusOr<SafetensorsReader> file = SafetensorsReader::open(checkpoint);
  if (!file.ok()) return false;
  const absl::StatusOr<Graph> saved = document_in(file->header().metadata);
  return saved.ok() && graph_document(*saved) == graph_document(graph);
}

/// Describes all that decides which collective calls a rank makes, and with what. The ranks compare these texts.
std::string outline_of(const Trainer::Texts& settings, const std::string& validation, const FitOptions& options) {
  return formatted(
      "%s\nlength: %d %s\nvalidation data: %s\nvalidation every %d steps\nmetrics: %s\nbest: %d, resume: %d, "
      "allow changes: %d",
      absl::StrJoin(settings, "\n", absl::PairFormatter(": ")), options.steps.value_or(options.epochs),
      options.steps ? "steps" : "epochs", validation, options.validate_every, quoted_list(options.metrics),
      !options.best.empty(), options.resume, options.allow_changes);
}

}  // namespace

absl::StatusOr<RunRecord> RunRecord::open(Trainer& trainer, const Data& data, const std::string& validation_identity,
                                          const FitOptions& options, const StageContext& stage) {
  RunRecord record(trainer, options);
  if (trainer.options().group.rank() == 0) {
    LZ_RETURN_IF_ERROR(check_checkpoint_options(trainer.graph(), options));
    record.files_ = std::make_unique<CheckpointFiles>(trainer, options);
  }

  LZ_ASSIGN_OR_RETURN(record.settings_, run_settings(trainer, data, options));
  record.settings_.insert(stage.settings.begin(), stage.settings.end());
  std::string validation_terms = validation_identity;
  for (const auto& [name, value] : stage.constants) {
    record.settings_["set." + name] = std::optional(value);
    validation_terms += formatted(", %s %s", name, exact_text(value));
  }
  record.stored_settings_ = encode_settings(record.settings_);

  // Checkpoints hold these keys, so the way in which they are made is a part of the file format.
  record.data_key_ = key_for(record.stored_settings_["data"]);
  record.order_key_ = key_for(record.stored_settings_["data"] + record.stored_settings_["order"]);
  record.validation_key_ = key_for(validation_terms);
  Trainer::Texts stored = record.stored_settings_;
  record.schedule_key_ = key_for(stored["schedule"] + stored["length"]);
  record.length_key_ = key_for(formatted("%s %s %d %s", record.order_key_, stored["batch"],
                                         options.steps.value_or(options.epochs), options.steps ? "steps" : "epochs"));
  LZ_RETURN_IF_ERROR(check_same_on_all(trainer.options().group, "run",
                                       outline_of(record.stored_settings_, validation_identity, options)));

  LZ_RETURN_IF_ERROR(record.resume());
  record.saved_steps_ = trainer.steps();
  LZ_RETURN_IF_ERROR(record.read_best_loss(stage.has_other_stages));
  record.schedule_start_ =
      stage.is_new ? trainer.steps() : std::clamp<int64_t>(record.find_schedule_start(), 0, trainer.steps());

  const Trainer::Texts& notes = trainer.notes();
  const auto* const source = std::get_if<std::shared_ptr<const DataSource>>(&data);
  const bool is_random = source != nullptr && (*source)->is_random();
  const bool has_decay = options.schedule.value_or(Schedule()).kind != Schedule::Kind::kConstant;
  record.end_matters_ = has_decay || record.settings_.contains("length") || (is_random && !options.steps);
  if (const auto end = read_note<int64_t>(notes, kEndNote, record.length_key_); end && is_random)
    record.planned_end_ = end->front();
  if (const auto epoch = read_note<int64_t>(notes, kEpochNote, record.data_key_)) record.place_.epoch = epoch->front();
  if (const auto place = read_note<int64_t, 3>(notes, kPlaceNote, record.order_key_)) {
    const auto [block, sample, samples_into_epoch] = *place;
    record.place_.block = block;
    record.place_.sample = sample;
    record.samples_into_epoch_ = samples_into_epoch;
  }
  if (const auto samples = read_note<int64_t>(notes, kSamplesNote, record.data_key_); samples && samples->front() > 0)
    record.samples_ = samples->front();
  return record;
}

absl::Status RunRecord::resume() {
  std::error_code ignored;  // The path has been checked.
  const fs::path& path = options_->checkpoint;
  if (!options_->resume) return absl::OkStatus();
  LZ_ASSIGN_OR_RETURN(const std::string found, from_rank_0(trainer_->options().group, [&] {
                        return std::string(fs::exists(path, ignored) ? "found" : "");
                      }));
  if (found.empty()) return absl::OkStatus();
  is_resumed_ = true;
  if (options_->allow_changes) {
    LZ_RETURN_IF_ERROR(trainer_->restore_with_changes(path));
    return note_end_of_release_1();
  }

  const auto find_changes = [&](const Trainer::Texts& saved) { return changed_settings(settings_, saved); };
  return trainer_->restore_from(path, find_changes, /*with_changes=*/false);
}

/// Release 1.0 noted neither a start nor an end. Its runs started at 0, and its setting for the schedule has the end.
absl::Status RunRecord::note_end_of_release_1() {
  Trainer::Texts& notes = trainer_->notes();
  if (notes.contains(kStartNote) || !notes.contains(kEpochNote)) return absl::OkStatus();
  LZ_ASSIGN_OR_RETURN(const std::string schedule, from_rank_0(trainer_->options().group, [&] {
                        return Trainer::settings_in(options_->checkpoint).value_or(Trainer::Texts())["schedule"];
                      }));
  const int64_t epochs = read_note<int64_t>(notes, kEpochNote, std::nullopt).value_or(std::array<int64_t, 1>()).front();
  const bool has_finished = absl::StrContains(schedule, formatted(" over %d steps", trainer_->steps())) ||
                            absl::StrContains(schedule, formatted(" over %d epochs", epochs));
  if (!has_finished) return absl::OkStatus();
  notes[kStartNote] = key_for(schedule) + " 0";
  notes[kEndNote] = formatted("%s %d", key_for(""), trainer_->steps());
  return absl::OkStatus();
}

int64_t RunRecord::find_schedule_start() const {
  const Trainer::Texts& notes = trainer_->notes();
  const int64_t now = trainer_->steps();
  const auto start = read_note<int64_t>(notes, kStartNote, std::nullopt);
  const auto end = read_note<int64_t>(notes, kEndNote, std::nullopt);
  // Without the note, the steps so far are a loop's own, or else a run of release 1.0.
  if (!start) return notes.contains(kEpochNote) ? 0 : now;

  // What is spread over the run is used up when that ends, so any further steps are another run.
  const Schedule schedule = options_->schedule.value_or(Schedule());
  const bool is_spread =
      (schedule.kind != Schedule::Kind::kConstant && !schedule.steps) || settings_.contains("length");
  const bool has_ended = end && now >= end->front();
  if (has_ended && is_spread) return now;

  // An unfinished run that is resumed with changes, such as a later end, keeps its place in the schedule too.
  const bool is_same_schedule = read_note<int64_t>(notes, kStartNote, schedule_key_).has_value();
  return is_same_schedule || (is_resumed_ && end && !has_ended) ? start->front() : now;
}

absl::Status RunRecord::read_best_loss(bool may_be_by_other_terms) {
  std::error_code ignored;
  if (!files_ || trainer_->steps() == 0 || options_->best.empty() || !fs::exists(options_->best, ignored))
    return absl::OkStatus();

  LZ_ASSIGN_OR_RETURN(Trainer::Texts settings, Trainer::settings_in(options_->best));
  const auto loss = read_note<double>(settings, kBestSetting, validation_key_);
  if (loss && holds_graph(options_->best, trainer_->graph())) {
    best_loss_ = loss->front();
    settings.erase(kBestSetting);
    files_->adopt_best(/*is_own=*/are_same_settings(settings_, settings));
  }

  if (loss || may_be_by_other_terms || options_->allow_changes || !options_->resume) return absl::OkStatus();
  return error(absl::StatusCode::kFailedPrecondition,
               "%s: cannot resume: it was not chosen as the best by this validation data", options_->best.string());
}

void RunRecord::advance(const Batch& batch) {
  place_ = batch.end;
  samples_into_epoch_ = batch.ends_epoch() ? 0 : samples_into_epoch_ + batch.samples;
}

absl::StatusOr<int64_t> RunRecord::epoch_samples(const Data& data) {
  if (!samples_) {
    LZ_ASSIGN_OR_RETURN(samples_, count_epoch(data, trainer_->program().inputs(), options_->decode_threads));
  }
  return *samples_;
}

absl::Status RunRecord::prepare(int64_t total_steps) {
  saved_at_ = Clock::now();
  total_steps_ = total_steps;
  write_notes();
  if (!files_) return absl::OkStatus();
  return files_->prepare(stored_settings_, total_steps);
}

absl::Status RunRecord::save_if_best(const Progress& progress) {
  const bool is_best = progress.validation_loss.value_or(INFINITY) < best_loss_.value_or(INFINITY);
  if (!files_ || options_->best.empty() || !is_best) return absl::OkStatus();

  best_loss_ = progress.validation_loss;
  Trainer::Texts settings = stored_settings_;
  settings[kBestSetting] = validation_key_ + ' ' + exact_text(*best_loss_);
  write_notes();
  return files_->save_best(settings);
}

bool RunRecord::is_time_to_save() const {
  const std::chrono::duration<double> unsaved = Clock::now() - saved_at_;
  return unsaved.count() >= options_->checkpoint_seconds && unsaved >= kTrainingPerSaving * saving_time_;
}

absl::Status RunRecord::save_due(const Progress& progress) {
  // The main checkpoint comes last. A run that is killed before it then writes the others again.
  LZ_RETURN_IF_ERROR(save_if_best(progress));
  if (!files_ || options_->checkpoint.empty()) return absl::OkStatus();

  const bool is_periodic = options_->checkpoint_every > 0 && progress.step % options_->checkpoint_every == 0;
  if (is_periodic && options_->keep > 0) {
    write_notes();
    LZ_RETURN_IF_ERROR(files_->save_numbered(settings_));
  }

  if (progress.step == progress.total_steps) return save();
  if (!is_periodic && !is_time_to_save()) return absl::OkStatus();
  LZ_RETURN_IF_ERROR(save());
  return files_->hold_room();  // Without it the run ends here, where nothing is lost.
}

absl::Status RunRecord::save() {
  write_notes();
  if (!files_ || options_->checkpoint.empty()) return absl::OkStatus();
  const Clock::time_point start = Clock::now();
  LZ_RETURN_IF_ERROR(files_->save_last(stored_settings_));
  has_saved_ = true;
  saved_steps_ = trainer_->steps();
  saved_at_ = Clock::now();
  saving_time_ = saved_at_ - start;
  return absl::OkStatus();
}

absl::Status RunRecord::save_after(const absl::Status& failure) {
  if (!files_ || options_->checkpoint.empty()) return failure;
  std::string outcome;
  if (trainer_->steps() > saved_steps_) {
    // The weights of a run that has diverged may be finite and yet useless, so the checkpoint before them stays too.
    const int64_t earlier_steps = saved_steps_;
    KeptFile earlier;
    if (absl::IsAborted(failure)) earlier = files_->keep_last(earlier_steps).value_or(KeptFile());
    const absl::Status saved = save();
    earlier.drop_if_redundant();

    if (saved.message() == failure.message()) return failure;
    if (!saved.ok())
      return with_payloads_of(failure, error(saved.code(), "%s. %s", failure.message(), saved.message()));
    if (!earlier.path().empty()) outcome = formatted(", and step %d in %s", earlier_steps, earlier.path().string());
  } else if (!has_saved_) {
    return failure;
  }
  return with_payloads_of(failure, error(failure.code(), "%s. Step %d is saved in %s%s", failure.message(),
                                         saved_steps_, options_->checkpoint.string(), outcome));
}

void RunRecord::finish() {
  write_notes();
  if (files_) files_->finish();
}

void RunRecord::write_notes() {
  Trainer::Texts& notes = trainer_->notes();
  notes[kEpochNote] = formatted("%s %d", data_key_, place_.epoch);
  notes[kPlaceNote] = formatted("%s %d %d %d", order_key_, place_.block, place_.sample, samples_into_epoch_);
  if (samples_) notes[kSamplesNote] = formatted("%s %d", data_key_, *samples_);
  if (!total_steps_) return;
  notes[kStartNote] = formatted("%s %d", schedule_key_, schedule_start_);
  notes.erase(kEndNote);
  if (end_matters_) notes[kEndNote] = formatted("%s %d", length_key_, *total_steps_);
}

}  // namespace lazuli
