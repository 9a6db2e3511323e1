#include "lazuli/train/fit.h"

#include <algorithm>
#include <chrono>

#include "lazuli/device/status.h"
#include "lazuli/train/batch_kinds.h"
#include "lazuli/train/run_record.h"
#include "lazuli/train/validation.h"

namespace lazuli {
namespace {

absl::Status check_options(const FitOptions& options) {
  if (options.batch < 1) return invalid("the batch size must be at least 1, not %d", options.batch);
  if (options.epochs < 0 || options.steps.value_or(0) < 0 || options.validate_every < 0) {
    return invalid("epochs, steps and validate_every cannot be negative");
  }
  if (!options.validation && (!options.metrics.empty() || options.validate_every > 0))
    return invalid("metrics and validate_every need validation data");
  return options.schedule ? options.schedule->rate_at(1, 1, 1).status() : absl::OkStatus();
}

/// Where the size of an epoch is known, this also refuses a last batch that could not run.
absl::StatusOr<int64_t> total_steps(const Trainer& trainer, const Data& data, const FitOptions& options,
                                    RunRecord& record) {
  if (options.steps && !std::holds_alternative<Arrays>(data)) return *options.steps;
  LZ_ASSIGN_OR_RETURN(const int64_t samples, within("training data", record.epoch_samples(data)));
  const int64_t per_epoch = (samples - 1) / options.batch + 1;
  const int64_t epochs_left = std::min(options.epochs - record.place().epoch, INT64_MAX / 2 / per_epoch);
  const int64_t in_this_epoch = (samples - record.samples_into_epoch() - 1) / options.batch + 1;
  const int64_t total =
      options.steps.value_or(trainer.steps() + (epochs_left > 0 ? in_this_epoch + (epochs_left - 1) * per_epoch : 0));
  const int64_t last_batch = (samples - 1) % options.batch + 1;
  const absl::Status runs = trainer.program().check_batch(
      std::max<int64_t>(1, last_batch / trainer.options().group.size() / trainer.options().parts));
  if (runs.ok() || total - trainer.steps() < in_this_epoch) return total;
  return within(
      formatted("%d samples in batches of %d end each epoch with a batch of %d", samples, options.batch, last_batch),
      runs);
}

absl::Status followed_by(const absl::Status& first, const absl::Status& second) {
  return first.ok() ? second : with_payloads_of(first, within(std::string(first.message()), second));
}

class Loop {
 public:
  Loop(Trainer& trainer, const FitOptions& options, Validation* validation, RunRecord& record, int64_t total)
      : trainer_(trainer), options_(options), validation_(validation), record_(record), total_(total) {}

  /// A run that was stopped, or whose validation failed, may have been saved without it.
  absl::Status catch_up() {
    if (trainer_.steps() == 0 || options_.best.empty()) return absl::OkStatus();
    Progress progress;
    LZ_RETURN_IF_ERROR(validate_if_due(progress));
    return record_.save_if_best(progress);
  }

  absl::Status run(Batches& batches) {
    start_ = Clock::now();
    absl::StatusOr<Batch> upcoming = feed(batches);
    while (trainer_.steps() < total_) {
      if (const absl::Status fed = group_.agree(upcoming.status()); !fed.ok())
        return after_saving(within("training data", fed));
      const Batch batch = *std::exchange(upcoming, absl::UnknownError(""));
      const int64_t step = trainer_.steps() + 1;
      if (options_.schedule) {
        LZ_ASSIGN_OR_RETURN(const double rate, options_.schedule->rate_at(trainer_.optimizer().rate, step, total_));
        LZ_RETURN_IF_ERROR(trainer_.set_rate(rate));
      }
      const auto feed_ahead = [&] {
        if (step < total_) upcoming = feed(batches);
      };
      LZ_RETURN_IF_ERROR(with_data_row(trainer_.step(feed_ahead), batch));
      record_.advance(batch);
      LZ_RETURN_IF_ERROR(conclude_step(batch));
    }
    return absl::OkStatus();
  }

 private:
  using Clock = std::chrono::steady_clock;

  absl::StatusOr<Batch> feed(Batches& batches) {
    LZ_ASSIGN_OR_RETURN(Batch batch, batches.next());
    for (const auto& [name, values] : batch.inputs) {
      LZ_RETURN_IF_ERROR(trainer_.bind(name, values));
      LZ_RETURN_IF_ERROR(trainer_.upload(name));
    }
    return batch;
  }

  absl::Status validate_if_due(Progress& progress) {
    const int64_t step = trainer_.steps();
    const bool is_due =
        options_.validate_every > 0 ? step % options_.validate_every == 0 : record_.samples_into_epoch() == 0;
    if (validation_ == nullptr || (!is_due && step < total_)) return absl::OkStatus();
    return within("validation data", group_.agree(validation_->measure(progress, options_.should_stop)));
  }

  absl::Status conclude_step(const Batch& batch) {
    const int64_t step = trainer_.steps();
    Progress progress = {step, total_, batch.begin.epoch + 1, trainer_.loss(), trainer_.rate()};
    if (const absl::Status validated = validate_if_due(progress); !validated.ok()) return after_saving(validated);
    progress.samples = samples_ += batch.samples;
    progress.seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    progress.samples_per_second = static_cast<double>(samples_) / progress.seconds;
    progress.seconds_left = progress.seconds / static_cast<double>(step - first_) * static_cast<double>(total_ - step);
    // Before saving, so that a checkpoint has the rate that it sets, and never runs ahead of a log.
    absl::Status verdict = options_.on_step ? options_.on_step(progress) : absl::OkStatus();
    const bool is_complete = step == total_ && (validation_ == nullptr || progress.validation_loss);
    if (!is_complete && options_.should_stop && options_.should_stop())
      verdict.Update(error(absl::StatusCode::kCancelled, "stopped after step %d of %d", step, total_));
    verdict = group_.agree(verdict);
    if (const absl::Status saved = record_.save_due(progress); !saved.ok()) return followed_by(verdict, saved);
    return absl::IsCancelled(verdict) ? after_saving(verdict) : verdict;
  }

  /// For an end that is no fault of the weights.
  absl::Status after_saving(const absl::Status& reason) {
    const absl::Status saved = trainer_.steps() > first_ ? record_.save(total_) : absl::OkStatus();
    return saved.ok() ? reason : followed_by(reason, saved);
  }

  Trainer& trainer_;
  const Group& group_ = trainer_.options().group;
  const FitOptions& options_;
  Validation* validation_;
  RunRecord& record_;
  int64_t total_;
  Clock::time_point start_;
  int64_t first_ = trainer_.steps();
  int64_t samples_ = 0;
};

absl::Status fit_on_this_rank(Trainer& trainer, const Data& data, const FitOptions& options) {
  LZ_RETURN_IF_ERROR(check_options(options));
  std::optional<Validation> validation;
  if (options.validation) {
    LZ_ASSIGN_OR_RETURN(validation, within("validation data", Validation::create(trainer, options)));
  }
  LZ_ASSIGN_OR_RETURN(RunRecord record,
                      RunRecord::open(trainer, data, validation ? validation->identity() : "", options));
  LZ_ASSIGN_OR_RETURN(const int64_t total, total_steps(trainer, data, options, record));
  Loop loop(trainer, options, validation ? &*validation : nullptr, record, total);
  LZ_RETURN_IF_ERROR(loop.catch_up());
  if (trainer.steps() >= total) return record.save(total);

  const BatchOptions batching = {.batch = options.batch,
                                 .shuffle = options.shuffle,
                                 .seed = options.seed,
                                 .shuffle_buffer = options.shuffle_buffer,
                                 .decode_threads = options.decode_threads,
                                 .start = record.place(),
                                 .steps_done = trainer.steps(),
                                 .total_steps = total,
                                 .ranks = trainer.options().group.size(),
                                 .rank = trainer.options().group.rank()};
  LZ_ASSIGN_OR_RETURN(const auto batches,
                      within("training data", Batches::open(data, inputs_in(data, trainer.program()), batching)));
  absl::Status status = loop.run(*batches);
  record.write_notes();
  return status;
}

}  // namespace

absl::Status fit(Trainer& trainer, const Data& data, const FitOptions& options) {
  return trainer.options().group.agree(fit_on_this_rank(trainer, data, options));
}

}  // namespace lazuli
