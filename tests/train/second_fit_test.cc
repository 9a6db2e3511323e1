// Where the schedule of a second call of fit() starts.
#include "lazuli/tests/train/small_problems.h"

namespace lazuli::testing {
namespace {

using Rates = std::vector<double>;

/// The rates of the steps that a call makes, up to `last`.
Rates rates_of_fit(Trainer& trainer, FitOptions options, int64_t last = INT64_MAX, float x = 1) {
  Rates rates;
  options.on_step = [&](const Progress& progress) {
    rates.push_back(progress.rate);
    return progress.step == last ? absl::CancelledError() : absl::OkStatus();
  };
  const absl::Status status = fit(trainer, {{"x", filled({2}, x)}}, options);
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

TEST_CASE("so has a fit of as many epochs on other data") {
  Trainer trainer = follower(0.5);
  for (const float x : {1, 2})
    CHECK(rates_of_fit(trainer, {.epochs = 2, .schedule = kFalling}, INT64_MAX, x) == Rates{0.5, 0.25});
}

TEST_CASE("so has a fit after a finished run of release 1, which has no notes on its schedule") {
  const Folder folder;
  Trainer first = follower(0.5);
  rates_of_fit(first, {.steps = 4, .schedule = kFalling});
  for (const char* note : {"fit.start", "fit.end"}) CHECK(first.notes().erase(note) == 1);
  must(first.save(folder / "run.safetensors", {{"schedule", "linear to 0 over 4 steps"}}));

  Trainer second = follower(0.5);
  CHECK(rates_of_fit(second, {.steps = 6,
                              .schedule = kFalling,
                              .checkpoint = folder / "run.safetensors",
                              .resume = true,
                              .allow_changes = true}) == Rates{0.5, 0.25});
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
