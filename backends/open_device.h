// Opening a device by name.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lazuli/device/runtime/device.h"
#include "lazuli/device/runtime/group.h"

namespace lazuli {

struct DeviceOptions {
  /// The CPU's threads, the caller's included, so 1 starts none. 0 takes what affinity and the cgroup's quota allow.
  int threads = 0;
  /// Whether a GPU's matrix products may round their inputs to 10 bits, for speed.
  bool allow_tf32 = false;
  /// Whether to time each kernel, for Device::profile(). Runs are then slower, and launch() waits for them.
  bool profile = false;
  /// Where compiled kernels are kept; nowhere if it is empty. By default $XDG_CACHE_HOME/lazuli or ~/.cache/lazuli.
  std::optional<std::filesystem::path> cache_folder;
  /// Ranks on one machine share its cores and devices. The default number of threads is then at most a rank's part of
  /// the cores, and a name without ":N" is the device of the local rank, going round if there are fewer.
  Group group;
};

/// "cpu" is vectorised and threaded. "reference" is plain loops, slow and easy to trust. "cuda:N", "opencl:N" and a
/// plug-in's "NAME:N" are the Nth device of their back end, and the first without ":N".
absl::StatusOr<Device> open_device(std::string_view name = "cpu", const DeviceOptions& options = {});

/// The one that "cpu" uses on this machine, such as "AVX2".
std::string cpu_instruction_set();

struct DeviceListing {
  std::string name;
  /// The device's description, or why it cannot be opened.
  absl::StatusOr<std::string> description;
};

/// Every device, and an entry for each back end that has none.
std::vector<DeviceListing> list_devices(const DeviceOptions& options = {});

/// Loads the back end in a shared library for the rest of the process, and returns the name that open_device then
/// takes. Loading it again does no harm. See plugin.h.
absl::StatusOr<std::string> load_plugin(const std::filesystem::path& library);

}  // namespace lazuli
