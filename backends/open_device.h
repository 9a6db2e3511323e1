// Opening a device by name.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "lazuli/device/runtime/device.h"
#include "lazuli/device/runtime/group.h"

namespace lazuli {

struct DeviceOptions {
  /// The number of CPU threads, counting the caller's, so 1 starts none. 0 takes as many as the affinity mask and the
  /// cgroup's quota allow.
  int threads = 0;
  /// Whether a GPU's matrix products may round their inputs to 10 bits, for speed.
  bool allow_tf32 = false;
  /// Whether to time each kernel, for Device::profile(). Runs are then slower, and launch() waits for them.
  bool profile = false;
  /// The folder for compiled kernels, which is $XDG_CACHE_HOME/lazuli or ~/.cache/lazuli by default. An empty path
  /// turns the cache off.
  std::optional<std::filesystem::path> cache_folder;
  /// Ranks on one machine share its cores and devices. With a group, the default number of threads is at most a rank's
  /// share of the cores. A name without ":N" then means device number (local rank modulo the number of devices).
  Group group;
  /// Whether a typical card stands in if the machine has none of the back end's. Programs can be compiled for it and
  /// inspected, but not run.
  bool allow_absent = false;
};

/// "cpu" is vectorised and threaded. "reference" is plain loops, slow and easy to trust. "cuda:N", "opencl:N" and a
/// plug-in's "NAME:N" are the Nth device of their back end, and the first without ":N".
absl::StatusOr<Device> open_device(std::string_view name = "cpu", const DeviceOptions& options = {});

/// Loads the back end in a shared library for the rest of the process, and returns the name that open_device then
/// takes. Loading it again does no harm. See plugin.h.
absl::StatusOr<std::string> load_plugin(const std::filesystem::path& library);

}  // namespace lazuli
