#include "lazuli/train/fit.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <exception>

#include "lazuli/base/status.h"
#include "lazuli/compiler/compiled_program.h"
#include "lazuli/train/data/batch_kinds.h"
#include "lazuli/train/fit_stage.h"
#include "lazuli/train/learnability.h"
#include "lazuli/train/run_record.h"
#include "lazuli/train/validation.h"

namespace lazuli {
namespace {

/// The number of the run's last step. If the size of an epoch is known, this also refuses a last batch that could not
/// run.
absl::StatusOr<int64_t> total_steps(const Trainer& trainer, const Data& data, const FitOptions& options,
                                    RunRecord& record) {
  if (options.steps && !std::holds_alternative<Arrays>(data)) return *options.steps;
  if (record.planned_end()) return *record.planned_end();
  LZ_ASSIGN_OR_RETURN(const int64_t samples, within("training data", record.epoch_samples(data)));
  const std::vector<NamedType>& inputs = trainer.program().inputs();
  const BatchOptions from_here = {
      .batch = options.batch, .shuffle = options.shuffle, .seed = options.seed, .start = record.place()};
  LZ_ASSIGN_OR_RETURN(const int64_t per_epoch, count_batches(data, inputs, samples, {.batch = options.batch}));
  LZ_ASSIGN_OR_RETURN(const int64_t in_this_epoch,
                      count_batches(data, inputs, samples - record.samples_into_epoch(), from_here));
  const int64_t max_epochs = INT64_MAX / 2 / per_epoch;  // More would overflow the number of steps.
  const int64_t epochs_left = std::min(options.epochs - record.place().epoch, max_epochs);
  const int64_t steps_left = epochs_left > 0 ? in_this_epoch + (epochs_left - 1) * per_epoch : 0;
  const int64_t total = options.steps.value_or(trainer.steps() + steps_left);

  // An epoch's last batch may be too short for batch normalisation. That matters only if the run gets so far.
  const int64_t last_batch = (samples - 1) % options.batch + 1;
  const int64_t smallest_part = last_batch / trainer.options().group.size() / trainer.options().parts;
  const absl::Status runs = CompiledProgram::of(trainer.program()).check_batch(std::max<int64_t>(1, smallest_part));
  if (runs.ok() || std::holds_alternative<ArrayGroups>(data) || total - trainer.steps() < in_this_epoch) return total;
  return within(
      formatted("%d samples in batches of %d end each epoch with a batch of %d", samples, options.batch, last_batch),
      runs);
}

class Loop {
 public:
  Loop(Trainer& trainer, const FitOptions& options, Validation* validation, RunRecord& record, int64_t total)
      : trainer_(trainer), options_(options), validation_(validation), record_(record), total_(total) {}

  /// Makes a validation that is due before the first step. A run that was stopped, or whose validation failed, may have
  /// been saved without it, and a run of no steps has had none.
  absl::Status catch_up() {
    const bool is_finished = trainer_.steps() >= total_;
    if (!is_finished && (trainer_.steps() == 0 || options_.best.empty())) return absl::OkStatus();
    Progress progress;
    LZ_RETURN_IF_ERROR(validate_if_due(progress));
    return record_.save_if_best(progress);
  }

  /// Makes the steps. However they end, the last good one is saved.
  absl::Status run(Batches& batches) {
    try {
      const absl::Status status = group_.agree(make_steps(batches));
      return status.ok() ? status : record_.save_after(status);
    } catch (...) {
      record_.save_after(absl::UnknownError("")).IgnoreError();
      throw;
    }
  }

  /// A run fails if its final weights give no finite loss on the validation data.
  absl::Status check_last_validation() const {
    if (std::isfinite(last_validation_loss_.value_or(0))) return absl::OkStatus();
    const std::string saved =
        options_.checkpoint.empty() ? "" : ". That step is saved in " + options_.checkpoint.string();
    return error(absl::StatusCode::kAborted, "validation data: its loss is %g after step %d%s", *last_validation_loss_,
                 trainer_.steps(), saved);
  }

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status make_steps(Batches& batches) {
    start_ = Clock::now();
    absl::StatusOr<Batch> upcoming = feed(batches);
    while (trainer_.steps() < total_) {
      LZ_RETURN_IF_ERROR(within("training data", group_.agree(upcoming.status())));
      const Batch batch = *std::exchange(upcoming, absl::UnknownError(""));
      const int64_t step = trainer_.steps() + 1;
      if (options_.schedule) {
        const int64_t start = record_.schedule_start();
        LZ_ASSIGN_OR_RETURN(const double rate,
                            options_.schedule->rate_at(trainer_.optimizer().rate, step - start, total_ - start));
        LZ_RETURN_IF_ERROR(trainer_.set_rate(rate));
      }

      // The next batch is fed while the device works on this one. An exception from that is held back until the step
      // has been counted, since the weights may have changed already.
      std::exception_ptr thrown;
      const auto feed_ahead = [&] {
        try {
          if (step < total_) upcoming = feed(batches);
        } catch (...) {
          thrown = std::current_exception();
        }
      };
      const absl::Status stepped = trainer_.step(feed_ahead);
      if (trainer_.steps() == step) record_.advance(batch);
      if (thrown) std::rethrow_exception(thrown);
      LZ_RETURN_IF_ERROR(with_data_row(stepped, batch));
      LZ_RETURN_IF_ERROR(conclude_step(batch));
    }
    return absl::OkStatus();
  }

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
    LZ_RETURN_IF_ERROR(within("validation data", group_.agree(validation_->measure(progress, options_.should_stop))));
    last_validation_loss_ = progress.validation_loss;
    return absl::OkStatus();
  }

  absl::Status conclude_step(const Batch& batch) {
    const int64_t step = trainer_.steps();
    Progress progress = {step, total_, batch.begin.epoch + 1, trainer_.loss(), trainer_.rate()};
    LZ_RETURN_IF_ERROR(validate_if_due(progress));

    samples_ += batch.samples;
    progress.samples = samples_;
    progress.seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    progress.samples_per_second = static_cast<double>(samples_) / progress.seconds;
    progress.seconds_left = progress.seconds / static_cast<double>(step - first_) * static_cast<double>(total_ - step);

    // on_step comes before saving, so that a checkpoint has the rate that it sets, and is never ahead of a log.
    absl::Status verdict = options_.on_step ? options_.on_step(progress) : absl::OkStatus();
    const bool is_complete = step == total_ && (validation_ == nullptr || progress.validation_loss);
    if (!is_complete && options_.should_stop && options_.should_stop())
      verdict.Update(error(absl::StatusCode::kCancelled, "stopped after step %d of %d", step, total_));
    verdict = group_.agree(verdict);

    const absl::Status saved = record_.save_due(progress);
    return verdict.ok() ? saved : verdict;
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
  std::optional<double> last_validation_loss_;
};

absl::StatusOr<std::unique_ptr<Batches>> open_batches(const Trainer& trainer, const Data& data,
                                                      const FitOptions& options, const RunRecord& record,
                                                      int64_t total) {
  const BatchOptions batching = {.batch = options.batch,
                                 .shuffle = options.shuffle,
                                 .seed = options.seed,
                                 .shuffle_buffer = options.shuffle_buffer,
                                 .decode_threads = options.decode_threads,
                                 .start = record.place(),
                                 .steps_done = trainer.steps() - record.schedule_start(),
                                 .total_steps = total - record.schedule_start(),
                                 .ranks = trainer.options().group.size(),
                                 .rank = trainer.options().group.rank()};
  return within("training data", Batches::open(data, inputs_in(data, trainer.program()), batching));
}

absl::Status run_to_end(Trainer& trainer, const Data& data, const FitOptions& options, Validation* validation,
                        RunRecord& record) {
  LZ_ASSIGN_OR_RETURN(const int64_t total, total_steps(trainer, data, options, record));
  Loop loop(trainer, options, validation, record, total);
  LZ_RETURN_IF_ERROR(loop.catch_up());
  if (trainer.steps() >= total) {
    LZ_RETURN_IF_ERROR(record.save());
    return loop.check_last_validation();
  }

  if (trainer.steps() == 0) LZ_RETURN_IF_ERROR(check_can_learn(trainer));
  LZ_RETURN_IF_ERROR(record.prepare(total));
  LZ_ASSIGN_OR_RETURN(const auto batches, open_batches(trainer, data, options, record, total));
  LZ_RETURN_IF_ERROR(loop.run(*batches));
  return loop.check_last_validation();
}

absl::Status set_constants(const Parameters& parameters, const std::map<std::string, double>& constants) {
  for (const auto& [name, value] : constants) {
    LZ_ASSIGN_OR_RETURN(const Array scalar, parameters.get(name));
    scalar.set(0, value);
    LZ_RETURN_IF_ERROR(parameters.set_all({{name, scalar}}));
  }
  return absl::OkStatus();
}

absl::Status fit_on_this_rank(Trainer& trainer, const Data& data, const FitOptions& options,
                              const StageContext& stage) {
  LZ_RETURN_IF_ERROR(check_fit_options(options));
  std::optional<Validation> validation;
  if (options.validation) {
    LZ_ASSIGN_OR_RETURN(validation, within("validation data", Validation::create(trainer, options)));
  }

  LZ_ASSIGN_OR_RETURN(RunRecord record,
                      RunRecord::open(trainer, data, validation ? validation->identity() : "", options, stage));
  LZ_RETURN_IF_ERROR(set_constants(trainer.parameters(), stage.constants));
  absl::Status status = run_to_end(trainer, data, options, validation ? &*validation : nullptr, record);
  record.finish();
  return status;
}

}  // namespace

absl::Status check_fit_options(const FitOptions& options) {
  if (options.batch < 1) return invalid("the batch size must be at least 1, not %d", options.batch);
  if (options.epochs < 0 || options.steps.value_or(0) < 0 || options.validate_every < 0) {
    return invalid("epochs, steps and validate_every cannot be negative");
  }
  if (!options.validation && (!options.metrics.empty() || options.validate_every > 0))
    return invalid("metrics and validate_every need validation data");
  return options.schedule ? options.schedule->rate_at(1, 1, 1).status() : absl::OkStatus();
}

absl::Status fit_stage(Trainer& trainer, const Data& data, const FitOptions& options, const StageContext& stage) {
  return trainer.options().group.agree(fit_on_this_rank(trainer, data, options, stage));
}

absl::Status fit(Trainer& trainer, const Data& data, const FitOptions& options) {
  return fit_stage(trainer, data, options, {});
}

}  // namespace lazuli
