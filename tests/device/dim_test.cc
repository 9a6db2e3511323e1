#include "lazuli/device/tensor/dim.h"
#include "lazuli/base/random.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

absl::StatusOr<Dim> parsed(std::string_view text) {
  return parse_dim(text, [](std::string_view name) {
    return name == "a" || name == "b's" ? std::optional(Dim(name)) : std::nullopt;
  });
}

TEST_CASE("expressions that are equal at all sizes mostly have one form") {
  const Dim a("a");
  const Dim b("b");
  CHECK(2 * (a + 1) == a + a + 2);
  CHECK((a + b) * (a - b) == a * a - b * b);
  CHECK(a * b * 384 / (b * 64) == 6 * a);
  CHECK(((a - 1) / 2 + 1).to_string() == "(a + 1) / 2");
  CHECK(((a + 1) / 2 + 1) / 2 == (a + 3) / 4);
  CHECK(max(a + 1, 0) == a + 1);
  CHECK(min(min(a, 512), a) == min(512, a));
  CHECK(a - a == 0);
  CHECK(Dim("batch") == kBatch);
  CHECK(is_less(a, a + b + 1));
  CHECK_FALSE(is_less(a, a + b));
}

TEST_CASE("an expression has the value that plain integers give, and reads back from its text") {
  Random random(1, "dims");
  const auto floor_quotient = [](int64_t x, int64_t y) {
    return static_cast<int64_t>(std::floor(static_cast<double>(x) / static_cast<double>(y)));
  };
  for (int round = 0; round < 300; ++round) {
    const int64_t a = random.below(40);
    const int64_t b = random.below(40);
    std::vector<std::pair<Dim, int64_t>> pool = {{Dim("a"), a}, {Dim("b's"), b}, {3, 3}, {-5, -5}};
    for (int step = 0; step < 6; ++step) {
      const auto [x, of_x] = pool[random.below(std::ssize(pool))];
      const auto [y, of_y] = pool[random.below(std::ssize(pool))];
      const int64_t divisor = random.below(7) + 1;
      const std::vector<std::pair<Dim, int64_t>> results = {{x + y, of_x + of_y},
                                                            {x - y, of_x - of_y},
                                                            {x * Dim("a"), of_x * a},
                                                            {x / divisor, floor_quotient(of_x, divisor)},
                                                            {min(x, y), std::min(of_x, of_y)},
                                                            {max(x, y), std::max(of_x, of_y)}};
      const auto [size, expected] = pool.emplace_back(results[random.below(std::ssize(results))]);

      INFO(size.to_string(), " at ", a, ", ", b);
      CHECK(size.substituted([&](Dim name) { return name == Dim("a") ? a : b; }).size() == expected);
      CHECK(size.lower_bound() <= static_cast<double>(expected));
      CHECK(size.upper_bound() >= static_cast<double>(expected));
      CHECK(must(parsed(size.to_string())) == size);
    }
  }
}

TEST_CASE("text that is no size is refused with its cause") {
  CHECK(must(parsed("(2 * a + 7) % 2")) == 1);
  check_error(parsed("2 * unknown"), {"unknown"});
  for (const char* text : {"", "a +", "(a", "a b", "min(a)", "99999999999999999999", "'a"})
    CHECK_FALSE(parsed(text).ok());
  CHECK_FALSE(parsed(std::string(100000, '(')).ok());
}

}  // namespace
}  // namespace lazuli::testing
