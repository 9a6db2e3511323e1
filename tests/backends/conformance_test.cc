#include "lazuli/tests/backends/instruction_sets.h"

namespace lazuli::testing {
namespace {

TEST_CASE("the CPU passes every case of conformance, on each instruction set") {
  for (const Device& device : cpu_of_each_instruction_set(3)) {
    int cases = 0;
    check_conformance(device, "", [&](const std::string& name, const absl::Status& outcome) {
      CHECK_MESSAGE(outcome.ok(), name, " on ", device.description(), ": ", outcome.ToString());
      ++cases;
    });
    CHECK(cases > 100);
  }
}

}  // namespace
}  // namespace lazuli::testing
