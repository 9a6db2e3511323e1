#include "lazuli/executor/commands.h"

namespace lazuli::executor {

absl::Status conformance(const Device& device, const ConformanceFlags& flags) {
  int passed = 0;
  int skipped = 0;
  int failed = 0;
  const auto report = [&](const std::string& name, const absl::Status& outcome) {
    const bool is_refused = absl::IsUnimplemented(outcome);
    ++(outcome.ok() ? passed : is_refused ? skipped : failed);
    if (!outcome.ok()) absl::PrintF("%s %s: %s\n", is_refused ? "skipped" : "FAILED", name, outcome.message());
  };
  check_conformance(device, flags.only, report);
  if (passed + skipped + failed == 0) return invalid("no case has %s in its name", quote(flags.only));
  absl::PrintF("%s (%s): %d passed, %d skipped, %d failed\n", device.name(), device.description(), passed, skipped,
               failed);
  if (failed == 0 && passed > 0) return absl::OkStatus();
  return error(absl::StatusCode::kFailedPrecondition, "%s does not conform", device.name());
}

}  // namespace lazuli::executor
