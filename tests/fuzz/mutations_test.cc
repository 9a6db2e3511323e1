#include "lazuli/tests/fuzz/targets.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::fuzzing {
namespace {

TEST_CASE("seeded changes to valid files are accepted or refused, and what is accepted can be used") {
  constexpr int kTrials = 3000;
  REQUIRE(targets().size() == 8);
  for (const Target& target : targets()) {
    INFO(std::string(target.name));
    const std::vector<std::string> seeds = target.seeds();
    REQUIRE(!seeds.empty());
    Random random(0, target.name);
    int accepted = 0;
    for (int trial = 0; trial < kTrials; ++trial) {
      std::string bytes = seeds[random.below(std::ssize(seeds))];
      for (int change = 0; change <= trial % 2; ++change) bytes = mutated(bytes, random);
      CAPTURE(trial);
      accepted += target.run(bytes) ? 1 : 0;
    }
    CHECK(accepted > kTrials / 50);
    CHECK(accepted < kTrials);
  }
}

}  // namespace
}  // namespace lazuli::fuzzing
