#include <map>

#include "lazuli/executor/commands/commands.h"

namespace lazuli::executor {

absl::Status conformance(const Device& device, const ConformanceFlags& flags) {
  int passed = 0;
  int skipped = 0;
  int failed = 0;
  std::map<std::string, std::vector<std::string>> skipped_for;
  const auto report = [&](const std::string& name, const absl::Status& outcome) {
    if (outcome.ok()) {
      ++passed;
    } else if (absl::IsUnimplemented(outcome)) {
      ++skipped;
      skipped_for[std::string(outcome.message())].push_back(name);
    } else {
      ++failed;
      absl::PrintF("FAILED %s: %s\n", name, outcome.message());
    }
  };
  check_conformance(device, flags.only, report);

  for (const auto& [reason, names] : skipped_for) {
    absl::PrintF("skipped %s%s: %s\n", names[0],
                 names.size() > 1 ? absl::StrFormat(" and %d more", names.size() - 1) : "", reason);
  }

  if (passed + skipped + failed == 0) return invalid("no case has %s in its name", quote(flags.only));
  absl::PrintF("%s (%s): %d passed, %d skipped, %d failed\n", device.name(), device.description(), passed, skipped,
               failed);
  if (failed == 0 && passed > 0) return absl::OkStatus();
  return error(absl::StatusCode::kFailedPrecondition, "%s does not conform", device.name());
}

}  // namespace lazuli::executor
