#include "lazuli/train/checkpoint_files.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/io/arrays/safetensors.h"
#include "lazuli/io/arrays/safetensors_reader.h"
#include "lazuli/io/files/output_path.h"
#include "lazuli/train/stored_settings.h"

namespace lazuli {
namespace {

/// An allowance for what a header gains during a run, in notes and in longer numbers.
constexpr int64_t kHeaderGrowth = 2048;
/// Saving needs a chunk, and the header as a tree of JSON values.
constexpr int64_t kSavingMemory = 8 * kChunkBytes;
constexpr int64_t kSavingMemoryPerHeaderByte = 32;

/// The checksum of the file at `path`, or an empty string if it has none.
std::string checksum_at(const std::filesystem::path& path) {
  const absl::StatusOr<SafetensorsReader> file = SafetensorsReader::open(path);
  return file.ok() ? checksum_in(file->header()) : "";
}

}  // namespace

void CheckpointFiles::adopt_best(bool is_own) {
  best_is_settled_ = true;
  if (is_own) trainer_.own_checkpoints_[canonical_path(options_.best)] = checksum_at(options_.best);
}

absl::Status CheckpointFiles::prepare(const Trainer::Texts& settings, int64_t total_steps) {
  if (options_.checkpoint.empty() && options_.best.empty()) return absl::OkStatus();
  LZ_ASSIGN_OR_RETURN(const SafetensorsContents contents, trainer_.checkpoint_contents(settings));
  LZ_ASSIGN_OR_RETURN(const SafetensorsSize size, measure_safetensors(contents));
  header_bytes_ = size.header_bytes;
  file_bytes_ = size.file_bytes + kHeaderGrowth;

  // Reading a tensor fails if it is not finite, so this finds out now whether the weights can be saved at all.
  {
    const auto lock = ParameterStore::of(trainer_.parameters()).lock_for_reading();
    for (const auto& [name, tensor] : contents.tensors)
      LZ_RETURN_IF_ERROR(tensor.read([](std::span<const std::byte>) { return absl::OkStatus(); }));
  }

  // A file is replaced only when its successor is whole, so a path that is written twice needs room for two files. Room
  // for the next checkpoint is held from now on. The rest is reserved only briefly, to see that it is there.
  LZ_RETURN_IF_ERROR(hold_room());
  const int64_t every = options_.checkpoint_every;
  const bool saves_midway = every > 0 && (total_steps - 1) / every > trainer_.steps() / every;
  const int64_t beside_last = (saves_midway && !owns(options_.checkpoint) ? 1 : 0) + count_new_numbered(total_steps);
  std::optional<ReplacementFile> others;
  if (beside_last > 0) {
    LZ_ASSIGN_OR_RETURN(ReplacementFile room, reserve(options_.checkpoint, beside_last));
    others.emplace(std::move(room));
  }
  return options_.best.empty() ? absl::OkStatus() : reserve(options_.best, owns(options_.best) ? 1 : 2).status();
}

absl::Status CheckpointFiles::hold_room() {
  if (options_.checkpoint.empty() || held_disk_) return absl::OkStatus();
  LZ_ASSIGN_OR_RETURN(ReplacementFile room, reserve(options_.checkpoint, 1));
  held_disk_.emplace(std::move(room));

  // The held memory is never touched, so it takes only address space.
  const int64_t memory = kSavingMemory + kSavingMemoryPerHeaderByte * header_bytes_;
  LZ_ASSIGN_OR_RETURN(held_memory_, within("saving", allocate_host_memory(memory)));
  return absl::OkStatus();
}

absl::Status CheckpointFiles::save_last(const Trainer::Texts& settings) {
  held_disk_.reset();
  held_memory_.reset();
  LZ_RETURN_IF_ERROR(replace(options_.checkpoint, settings));
  return clear_other_runs_best();
}

absl::Status CheckpointFiles::save_best(const Trainer::Texts& settings) {
  LZ_RETURN_IF_ERROR(replace(options_.best, settings));
  best_is_settled_ = true;
  return absl::OkStatus();
}

absl::Status CheckpointFiles::save_numbered(const RunSettings& settings) {
  const int64_t step = trainer_.steps();
  LZ_RETURN_IF_ERROR(replace(numbered(step), encode_settings(settings)));

  // A run that was killed may have written the same file before. That is checked now, because by the end of the run the
  // new file may have been removed.
  if (!kept_.empty() && kept_.back().original() == numbered(step)) kept_.back().drop_if_redundant();
  if (step / options_.checkpoint_every > options_.keep)
    remove_numbered(step - options_.keep * options_.checkpoint_every, settings);
  return absl::OkStatus();
}

absl::StatusOr<KeptFile> CheckpointFiles::keep_last(int64_t step) {
  return owns(options_.checkpoint) ? KeptFile::link(options_.checkpoint, std::to_string(step)) : KeptFile();
}

void CheckpointFiles::finish() {
  held_disk_.reset();
  for (KeptFile& kept : kept_) {
    kept.drop_if_redundant();
    if (!kept.path().empty() && options_.on_kept) options_.on_kept(kept.original(), kept.path());
  }
  kept_.clear();
}

bool CheckpointFiles::owns(const std::filesystem::path& path) const {
  const auto own = trainer_.own_checkpoints_.find(canonical_path(path));
  return own != trainer_.own_checkpoints_.end() && own->second == checksum_at(path);
}

std::filesystem::path CheckpointFiles::numbered(int64_t step) const {
  return with_suffix(options_.checkpoint, std::to_string(step));
}

int64_t CheckpointFiles::count_new_numbered(int64_t total_steps) const {
  if (options_.keep == 0) return 0;
  const int64_t done = trainer_.steps() / options_.checkpoint_every;
  const int64_t in_all = total_steps / options_.checkpoint_every;
  // The oldest goes only after the newest is written.
  const int64_t at_most = in_all > options_.keep ? options_.keep + 1 : in_all;
  return in_all > done ? at_most - std::min(done, options_.keep) : 0;
}

absl::StatusOr<ReplacementFile> CheckpointFiles::reserve(const std::filesystem::path& path, int64_t files) const {
  LZ_ASSIGN_OR_RETURN(ReplacementFile room, ReplacementFile::create(path));
  const absl::Status status = room.reserve(std::min(files, INT64_MAX / file_bytes_) * file_bytes_);
  if (status.ok()) return room;
  return error(status.code(), "%s. The run needs room for %d more checkpoint%s of %s", status.message(), files,
               files == 1 ? "" : "s", bytes_text(static_cast<double>(file_bytes_)));
}

absl::Status CheckpointFiles::replace(const std::filesystem::path& path, const Trainer::Texts& settings) {
  if (!options_.overwrite && !owns(path)) {
    LZ_ASSIGN_OR_RETURN(KeptFile kept, KeptFile::link(path));
    if (!kept.path().empty()) kept_.push_back(std::move(kept));
  }
  LZ_RETURN_IF_ERROR(trainer_.save(path, settings));
  trainer_.own_checkpoints_[canonical_path(path)] = checksum_at(path);
  return absl::OkStatus();
}

/// Another run's best checkpoint must not stay beside this run's last one, or resuming would take it for this run's.
absl::Status CheckpointFiles::clear_other_runs_best() {
  if (options_.best.empty() || std::exchange(best_is_settled_, true)) return absl::OkStatus();
  if (options_.overwrite) {
    std::error_code ignored;
    std::filesystem::remove(behind_links(options_.best), ignored);
    return absl::OkStatus();
  }
  LZ_ASSIGN_OR_RETURN(kept_.emplace_back(), KeptFile::move(options_.best));
  return absl::OkStatus();
}

/// A file of that name may also be another run's, if this one has been resumed with other options.
void CheckpointFiles::remove_numbered(int64_t step, const RunSettings& settings) {
  const std::filesystem::path path = numbered(step);
  const bool was_written_here = owns(path);
  trainer_.own_checkpoints_.erase(canonical_path(path));
  if (!was_written_here && !are_same_settings(settings, Trainer::settings_in(path).value_or(Trainer::Texts()))) return;
  std::error_code ignored;  // One more old file is no reason to end a run.
  std::filesystem::remove(path, ignored);
}

}  // namespace lazuli
