#include "lazuli/backends/open_device.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <mutex>

#include "lazuli/backends/cpu/cpu_backend.h"
#include "lazuli/backends/device_list.h"
#include "lazuli/backends/plugin/library.h"
#include "lazuli/backends/plugin/plugin_backend.h"
#include "lazuli/backends/reference/reference_backend.h"
#include "lazuli/base/platform/file.h"
#include "lazuli/base/platform/thread_count.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/runtime/profile.h"

namespace lazuli {
namespace {

constexpr std::array<std::string_view, 4> kOwnBackends = {"cpu", "reference", "cuda", "opencl"};

bool is_own(std::string_view backend) { return std::ranges::count(kOwnBackends, backend) > 0; }
bool is_built_in(std::string_view backend) { return backend == "cpu" || backend == "reference"; }

/// What load_plugin has loaded.
struct Plugins {
  std::mutex mutex;
  std::map<std::string, const lz_backend*, std::less<>> by_name;
};

Plugins& plugins() {
  static Plugins loaded;
  return loaded;
}

std::vector<std::string> backend_names() {
  std::vector<std::string> names(kOwnBackends.begin(), kOwnBackends.end());
  const std::scoped_lock lock(plugins().mutex);
  for (const auto& [name, table] : plugins().by_name) names.push_back(name);
  return names;
}

/// The function table of a module or a plug-in. `backend` is one of backend_names(), and is not built in.
absl::StatusOr<const lz_backend*> find_table(const std::string& backend) {
  if (is_own(backend)) return plugin::load_module(backend);
  const std::scoped_lock lock(plugins().mutex);
  return plugins().by_name.at(backend);
}

absl::StatusOr<int> count_devices_of(const std::string& backend) {
  LZ_ASSIGN_OR_RETURN(const lz_backend* const table, find_table(backend));
  return plugin::count_devices(*table);
}

std::filesystem::path default_cache_folder() {
  const std::filesystem::path caches = platform::user_cache_folder();
  return caches.empty() ? caches : caches / "lazuli";
}

absl::StatusOr<std::shared_ptr<Backend>> open_numbered(const std::string& backend, std::optional<int> given,
                                                       const DeviceOptions& options) {
  LZ_ASSIGN_OR_RETURN(const lz_backend* const table, find_table(backend));
  const absl::StatusOr<int> found = plugin::count_devices(*table);
  if (!found.ok() && options.allow_absent && plugin::can_describe(*table))
    return plugin::open_backend(*table, {LZ_ABSENT_DEVICE, options.threads, options.allow_tf32, ""});

  LZ_ASSIGN_OR_RETURN(const int count, found);
  const int index = given.value_or(options.group.local_rank() % std::max(count, 1));
  if (index >= count) return error(absl::StatusCode::kNotFound, "the last one is %s:%d", backend, count - 1);

  const std::string cache_folder = options.cache_folder.value_or(default_cache_folder());
  return plugin::open_backend(*table, {index, options.threads, options.allow_tf32, cache_folder.c_str()});
}

absl::StatusOr<std::shared_ptr<Backend>> open_named(std::string_view name, const DeviceOptions& options) {
  if (name == "cpu")
    return cpu::open_backend(options.threads != 0 ? options.threads
                                                  : platform::default_thread_count(options.group.local_size()));
  if (name == "reference") return reference::open_backend();

  // Any other name is BACKEND or BACKEND:N.
  const std::string backend(name.substr(0, name.find(':')));
  const std::vector<std::string> known = backend_names();
  int index = 0;
  const bool has_valid_index =
      name == backend || (absl::SimpleAtoi(std::string(name.substr(backend.size() + 1)), &index) && index >= 0);

  if (is_built_in(backend) || std::ranges::count(known, backend) == 0 || !has_valid_index) {
    return error(absl::StatusCode::kNotFound, "there is no device %s; the back ends are %s", quote(name),
                 absl::StrJoin(known, ", "));
  }
  return within("cannot open device " + quote(name),
                open_numbered(backend, name == backend ? std::nullopt : std::optional(index), options));
}

}  // namespace

absl::StatusOr<Device> open_device(std::string_view name, const DeviceOptions& options) {
  LZ_ASSIGN_OR_RETURN(std::shared_ptr<Backend> backend, open_named(name, options));
  return Device(std::move(backend), options.profile ? std::make_shared<Profile>() : nullptr);
}

std::string cpu_instruction_set() { return cpu::primitives_for(cpu::usable_instruction_sets()[0]).instruction_set; }

std::vector<DeviceListing> list_devices(const DeviceOptions& options) {
  std::vector<DeviceListing> listings;
  const auto add = [&](const std::string& name, const absl::StatusOr<std::shared_ptr<Backend>>& opened) {
    listings.push_back(
        {name, opened.ok() ? absl::StatusOr<std::string>((*opened)->info().description) : opened.status()});
  };
  for (const std::string& backend : backend_names()) {
    if (is_built_in(backend)) {
      add(backend, open_named(backend, options));
      continue;
    }

    const absl::StatusOr<int> count = count_devices_of(backend);
    if (!count.ok()) add(backend, count.status());
    for (int index = 0; index < count.value_or(0); ++index) {
      add(formatted("%s:%d", backend, index), open_numbered(backend, index, options));
    }
  }
  return listings;
}

absl::StatusOr<std::string> load_plugin(const std::filesystem::path& library) {
  LZ_ASSIGN_OR_RETURN(const lz_backend* const table, plugin::load_library(library));
  const std::scoped_lock lock(plugins().mutex);
  if (is_own(table->name) || plugins().by_name.emplace(table->name, table).first->second != table) {
    return error(absl::StatusCode::kAlreadyExists, "%s: there is a back end called %s already", library.string(),
                 quote(table->name));
  }
  return table->name;
}

}  // namespace lazuli
