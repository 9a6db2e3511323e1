#include "lazuli/tests/backends/instruction_sets.h"

namespace lazuli::testing {
namespace {

TEST_CASE("the CPU passes every case of conformance, on each instruction set") {
  for (const Device& device : cpu_of_each_instruction_set(3)) {
    int cases = 0;
    check_conformance(device, "", [&](const std::string& name, const absl::Status& outcome) {
      // The CPU leaves attention to the compiler's decomposition.
      const bool is_skipped =
          absl::IsUnimplemented(outcome) && count_of("the kernel attention", outcome.ToString()) > 0;
      CHECK_MESSAGE((outcome.ok() || is_skipped), name, " on ", device.description(), ": ", outcome.ToString());
      ++cases;
    });
    CHECK(cases > 100);
  }
}

}  // namespace
}  // namespace lazuli::testing
