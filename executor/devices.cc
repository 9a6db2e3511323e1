#include "lazuli/executor/commands.h"

namespace lazuli::executor {

absl::Status devices(const CommonFlags& common) {
  for (const auto& [name, description] : list_devices({.threads = common.threads})) {
    absl::PrintF("%-10s %s\n", name,
                 description.ok() ? *description : absl::StrFormat("missing: %s", description.status().message()));
  }
  return absl::OkStatus();
}

}  // namespace lazuli::executor
