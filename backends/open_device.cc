#include "lazuli/backends/open_device.h"

#include <absl/strings/str_join.h>

#include <array>
#include <memory>

#include "lazuli/backends/cpu/cpu_backend.h"
#include "lazuli/backends/reference/reference_backend.h"
#include "lazuli/device/status.h"
#include "lazuli/device/text.h"

namespace lazuli {
namespace {

using Opened = absl::StatusOr<std::shared_ptr<Backend>>;

struct KnownBackend {
  const char* name;
  /// Null for a name that is reserved.
  Opened (*open)(const DeviceOptions& options);
};

constexpr std::array<KnownBackend, 4> kBackends = {{
    {"cpu", [](const DeviceOptions& options) { return cpu::open_backend(options.threads); }},
    {"reference", [](const DeviceOptions&) { return Opened(reference::open_backend()); }},
    {"cuda", nullptr},
    {"opencl", nullptr},
}};

}  // namespace

absl::StatusOr<Device> open_device(std::string_view name, const DeviceOptions& options) {
  std::vector<std::string> available;
  for (const KnownBackend& known : kBackends) {
    if (known.open == nullptr) {
      if (name.substr(0, name.find(':')) != known.name) continue;
      return error(absl::StatusCode::kUnavailable, "this version of Lazuli has no %s back end", known.name);
    }
    if (name == known.name) {
      LZ_ASSIGN_OR_RETURN(std::shared_ptr<Backend> backend, known.open(options));
      return Device(std::move(backend));
    }
    available.emplace_back(known.name);
  }
  return error(absl::StatusCode::kNotFound, "there is no device %s; the devices are %s", quote(name),
               absl::StrJoin(available, ", "));
}

std::vector<DeviceListing> list_devices(const DeviceOptions& options) {
  std::vector<DeviceListing> listings;
  for (const KnownBackend& known : kBackends) {
    const absl::StatusOr<Device> device = open_device(known.name, options);
    listings.push_back(
        {known.name, device.ok() ? absl::StatusOr<std::string>(device->description()) : device.status()});
  }
  return listings;
}

}  // namespace lazuli
