// The texts here are written by hand from the grammar of format 1.
#include "lazuli/train/stored_settings.h"

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

bool is_saved_as(const Setting& setting, const std::string& text) {
  return changed_settings({{"name", setting}}, {{"name", text}}).empty();
}

TEST_CASE("a saved setting is compared by its value, and not by its spelling") {
  CHECK(is_saved_as(std::optional(1e-8), "0.00000001"));
  CHECK(is_saved_as(std::optional(std::numeric_limits<double>::infinity()), "inf"));
  CHECK(is_saved_as(std::optional<double>(), ""));
  CHECK(is_saved_as(int64_t{16}, "016"));
  CHECK(is_saved_as(SampleOrder{.seed = UINT64_MAX, .shuffle_buffer = 8},
                    "seed 18446744073709551615 with a buffer of 8"));
  CHECK(is_saved_as(RateSchedule{Schedule::Kind::kExponential, 3, 0.5, {2, true}},
                    "exponential to 5e-1 over 2 epochs with a warm-up of 3 steps"));
  CHECK(is_saved_as(RateSchedule{Schedule::Kind::kStep, 0, 0.1, {7, false}}, "step by 0.10 every 7 steps"));

  const ParameterRules rules = {{"a.*"}, {{.pattern = "b\", \n", .rate_factor = 2, .frozen = false}, {.pattern = "c"}}};
  CHECK(is_saved_as(rules, R"("a.*" trained, "b\", \n" rate factor 2.0 not frozen, "c")"));
}

TEST_CASE("a saved setting differs if it has another value, or cannot be read") {
  CHECK_FALSE(is_saved_as(std::optional(0.1), "0.10000000000000002"));
  CHECK_FALSE(is_saved_as(std::optional(0.0), ""));
  CHECK_FALSE(is_saved_as(std::optional(0.0), "zero"));
  CHECK_FALSE(is_saved_as(int64_t{16}, "16 or so"));
  CHECK_FALSE(is_saved_as(SampleOrder{.seed = 0}, "unshuffled"));
  CHECK_FALSE(is_saved_as(RunLength{2, false}, "2 epochs"));
  CHECK_FALSE(is_saved_as(RateSchedule(), ""));
  CHECK_FALSE(is_saved_as(ParameterRules{{"a"}}, R"("a" frozen)"));
  CHECK_FALSE(is_saved_as(ParameterRules{{"a"}}, R"("a\)"));
}

TEST_CASE("settings are written in the words of format 1") {
  const RunSettings settings = {
      {"order", SampleOrder()},
      {"schedule", RateSchedule{Schedule::Kind::kCosine, 8, 0.25, {100, false}}},
      {"parameters", ParameterRules{{"a"}, {{.pattern = "b", .weight_decay = 0, .clamp = 2, .frozen = true}}}}};
  const Trainer::Texts expected = {{"order", "unshuffled"},
                                   {"schedule", "cosine to 0.25 over 100 steps with a warm-up of 8 steps"},
                                   {"parameters", R"("a" trained, "b" weight decay 0 clamp 2 frozen)"}};
  CHECK(encode_settings(settings) == expected);
  CHECK(are_same_settings(settings, expected));
}

}  // namespace
}  // namespace lazuli::testing
