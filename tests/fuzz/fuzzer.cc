// libFuzzer's entry points. $LAZULI_FUZZ names the target, whose seeds are written to corpus-NAME.
#include <algorithm>
#include <cstdlib>

#include "lazuli/tests/fuzz/targets.h"
#include "lazuli/tests/support/testing.h"

namespace {

const lazuli::fuzzing::Target* target = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t most);

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  static doctest::Context context;
  context.setAsDefaultForAssertsOutOfTestCases();
  const char* const name = std::getenv("LAZULI_FUZZ");
  for (const auto& each : lazuli::fuzzing::targets()) target = name != nullptr && each.name == name ? &each : target;
  if (target == nullptr) {
    std::fputs("Set LAZULI_FUZZ to a target of targets.cc.\n", stderr);
    std::exit(2);
  }
  const std::filesystem::path corpus = absl::StrFormat("corpus-%s", name);
  if (std::filesystem::create_directory(corpus)) {
    int number = 0;
    for (const std::string& seed : target->seeds())
      lazuli::testing::must(lazuli::write_file(corpus / std::to_string(number++), seed));
  }
  target->run("");  // A module has to be loaded by now for its coverage to count.
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t most, unsigned seed) {
  lazuli::Random random(seed, "");
  if (random.below(2) == 0) return LLVMFuzzerMutate(data, size, most);
  return lazuli::fuzzing::mutated({data, size}, random).copy(data, most);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  target->run({data, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
