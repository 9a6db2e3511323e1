#include "lazuli/train/fit.h"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "lazuli/device/fault_status.h"
#include "lazuli/device/status.h"
#include "lazuli/graph/random.h"
#include "lazuli/io/graph_file.h"
#include "lazuli/io/safetensors.h"
#include "lazuli/train/validation.h"

namespace lazuli {
namespace {

using Clock = std::chrono::steady_clock;

/// The batch of each step. It is a function of the step's number, so a resumed run needs no other record of its place.
class Batches {
 public:
  Batches(DataSet data, const FitOptions& options)
      : data_(std::move(data)), samples_(data_.samples().value_or(1)), options_(options) {}

  int64_t samples() const { return samples_; }
  int64_t last_batch() const { return size_of(steps_per_epoch() - 1); }
  int64_t steps_per_epoch() const { return (samples_ - 1) / options_.batch + 1; }

  /// Makes the trainer's next step, and returns the size of its batch.
  absl::StatusOr<int64_t> step(Trainer& trainer) {
    const int64_t step = trainer.steps();
    if (std::exchange(fed_ahead_, -1) != step) LZ_RETURN_IF_ERROR(feed(trainer, step));
    // Not into the next epoch, since an error needs this one's order. If feeding fails, the next step will say why.
    const auto feed_ahead = [&] {
      if (begin_of(step + 1) > 0 && feed(trainer, step + 1).ok()) fed_ahead_ = step + 1;
    };
    const auto sample_at = [&](int64_t row) {
      return options_.shuffle ? order_[begin_of(step) + row] : begin_of(step) + row;
    };
    LZ_RETURN_IF_ERROR(renumber_sample(trainer.step(feed_ahead), sample_at));
    return size_of(step);
  }

 private:
  int64_t begin_of(int64_t step) const { return step % steps_per_epoch() * options_.batch; }
  int64_t size_of(int64_t step) const { return std::min(options_.batch, samples_ - begin_of(step)); }

  absl::Status feed(Trainer& trainer, int64_t step) {
    const auto bind = [&](const std::string& input, const Array& values) {
      LZ_RETURN_IF_ERROR(trainer.bind(input, values));
      return trainer.upload(input);
    };
    if (!options_.shuffle) return data_.bind_range(begin_of(step), begin_of(step) + size_of(step), bind);
    shuffle_for(step / steps_per_epoch());
    return data_.bind_chosen(std::span(order_).subspan(begin_of(step), size_of(step)), bind);
  }

  void shuffle_for(int64_t epoch) {
    if (std::exchange(epoch_, epoch) == epoch) return;
    Random random(options_.seed, "lazuli.epoch." + std::to_string(epoch));
    order_.resize(samples_);
    std::iota(order_.begin(), order_.end(), 0);
    for (int64_t last = samples_ - 1; last > 0; --last) std::swap(order_[last], order_[random.below(last + 1)]);
  }

  DataSet data_;
  int64_t samples_;
  const FitOptions& options_;
  int64_t fed_ahead_ = -1;
  int64_t epoch_ = -1;
  std::vector<int64_t> order_;
};

absl::Status check_options(const FitOptions& options) {
  if (options.batch < 1) return invalid("the batch size must be at least 1, not %d", options.batch);
  if (options.epochs < 0 || options.steps.value_or(0) < 0 || options.checkpoint_every < 0) {
    return invalid("epochs, steps and checkpoint_every cannot be negative");
  }
  if (!options.metrics.empty() && !options.validation) return invalid("metrics need validation data");
  if (!options.checkpoint.empty()) return check_safetensors_path(options.checkpoint);
  return options.resume || options.checkpoint_every > 0 ? invalid("resume and checkpoint_every need a checkpoint path")
                                                        : absl::OkStatus();
}

}  // namespace

absl::Status fit(Trainer& trainer, const Arrays& data, const FitOptions& options) {
  LZ_RETURN_IF_ERROR(check_options(options));
  // Now, rather than after the work.
  if (!options.checkpoint.empty()) LZ_RETURN_IF_ERROR(within("checkpoint", graph_document(trainer.graph()).status()));
  LZ_ASSIGN_OR_RETURN(DataSet set, within("training data", DataSet::create_nonempty(data, trainer.program().inputs())));
  Batches batches(std::move(set), options);
  std::optional<Validation> validation;
  if (options.validation) {
    LZ_ASSIGN_OR_RETURN(validation, within("validation data", Validation::create(trainer, options)));
  }
  const int64_t per_epoch = batches.steps_per_epoch();
  const int64_t total = options.steps.value_or(std::min(options.epochs, INT64_MAX / per_epoch) * per_epoch);
  if (const absl::Status runs = trainer.program().check_batch(batches.last_batch()); !runs.ok() && total >= per_epoch) {
    return within(absl::StrFormat("%d samples in batches of %d end each epoch with a batch of %d", batches.samples(),
                                  options.batch, batches.last_batch()),
                  runs);
  }
  const Trainer::Settings settings = {
      {"batch", std::to_string(options.batch)},
      {"samples", std::to_string(batches.samples())},
      {"order", options.shuffle ? "seed " + std::to_string(options.seed) : "unshuffled"}};
  std::error_code ignored;  // check_options has been there.
  if (options.resume && std::filesystem::exists(options.checkpoint, ignored)) {
    LZ_RETURN_IF_ERROR(trainer.restore(options.checkpoint, settings));
  }

  const Clock::time_point start = Clock::now();
  const int64_t first = trainer.steps();
  double samples = 0;
  while (trainer.steps() < total) {
    LZ_ASSIGN_OR_RETURN(const int64_t size, batches.step(trainer));
    const int64_t step = trainer.steps();
    Progress progress = {step, total, (step - 1) / per_epoch + 1, trainer.loss(), trainer.rate()};
    // The weights are saved first, so that bad validation data cannot cost them.
    if (!options.checkpoint.empty() &&
        (step == total || (options.checkpoint_every > 0 && step % options.checkpoint_every == 0))) {
      LZ_RETURN_IF_ERROR(trainer.save(options.checkpoint, settings));
    }
    if (validation && (step % per_epoch == 0 || step == total)) {
      LZ_RETURN_IF_ERROR(within("validation data", validation->measure(options.batch, progress)));
    }
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    samples += static_cast<double>(size);
    progress.samples_per_second = samples / seconds;
    progress.seconds_left = seconds / static_cast<double>(step - first) * static_cast<double>(total - step);
    if (options.on_step) LZ_RETURN_IF_ERROR(options.on_step(progress));
  }
  const bool made_no_step = trainer.steps() == first;
  return made_no_step && !options.checkpoint.empty() ? trainer.save(options.checkpoint, settings) : absl::OkStatus();
}

}  // namespace lazuli
