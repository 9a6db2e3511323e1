// Where the schedule of a second call of fit() starts.
#include "lazuli/tests/train/small_problems.h"

namespace lazuli::testing {
namespace {

using Rates = std::vector<double>;

/// The rates of the steps that a call makes, up to `last`.
Rates rates_of_fit(Trainer& trainer, FitOptions options, int64_t last = INT64_MAX) {
  Rates rates;
  options.on_step = [&](const Progress& progress) {
    rates.push_back(progress.rate);
    return progress.step == last ? absl::CancelledError() : absl::OkStatus();
  };
  const absl::Status status = fit(trainer, {{"x", filled({2}, 1)}}, options);
  CHECK((last == INT64_MAX ? status.ok() : absl::IsCancelled(status)));
  return rates;
}

constexpr Schedule kFalling = {.kind = Schedule::Kind::kLinear};

TEST_CASE("a second fit has its whole schedule in its own steps") {
  Trainer trainer = follower(0.5);
  CHECK(rates_of_fit(trainer, {.steps = 4, .schedule = kFalling}) == Rates{0.5, 0.375, 0.25, 0.125});
  CHECK(rates_of_fit(trainer, {.steps = 6, .schedule = kFalling}) == Rates{0.5, 0.25});
  CHECK(rates_of_fit(trainer, {.epochs = 9, .schedule = Schedule{.warmup = 2}}) == Rates{0.25, 0.5, 0.5});
  // The very same schedule goes on.
  CHECK(rates_of_fit(trainer, {.epochs = 10, .schedule = Schedule{.warmup = 2}}) == Rates{0.5});
}

TEST_CASE("a second fit that is stopped goes on where it was, in memory and from its checkpoint") {
  const Folder folder;
  Trainer trainer = follower(0.5);
  rates_of_fit(trainer, {.steps = 10});
  FitOptions options = {.steps = 14, .schedule = kFalling, .checkpoint = folder / "run.safetensors"};
  CHECK(rates_of_fit(trainer, options, 11) == Rates{0.5});
  CHECK(rates_of_fit(trainer, options, 12) == Rates{0.375});

  options.resume = true;
  Trainer resumed = follower(0.5);
  CHECK(rates_of_fit(resumed, options, 13) == Rates{0.25});
  options.allow_changes = true;
  Trainer slower = follower(0.25);
  CHECK(rates_of_fit(slower, options) == Rates{0.0625});
}

}  // namespace
}  // namespace lazuli::testing
