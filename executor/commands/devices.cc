#include "lazuli/backends/device_list.h"
#include "lazuli/executor/commands/commands.h"

namespace lazuli::executor {

absl::Status devices(const DeviceFlags& flags) {
  LZ_RETURN_IF_ERROR(load_plugins(flags));
  for (const auto& [name, description] : list_devices(flags.options)) {
    absl::PrintF("%-10s %s\n", name,
                 description.ok() ? *description : absl::StrFormat("missing: %s", description.status().message()));
  }
  return absl::OkStatus();
}

}  // namespace lazuli::executor
