#include "lazuli/backends/plugin/library.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <dlfcn.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "lazuli/device/status.h"
#include "lazuli/device/text.h"

namespace lazuli::plugin {
namespace {

absl::Status check_interface(const lz_backend& backend) {
  if (backend.abi != LZ_ABI) {
    return error(absl::StatusCode::kFailedPrecondition,
                 "it was built for ABI %d of the back-end interface, but this Lazuli has ABI %d", backend.abi, LZ_ABI);
  }
  if (backend.revision < 1 || backend.revision > LZ_REVISION) {
    return error(absl::StatusCode::kFailedPrecondition,
                 "it was built for revision %d of the back-end interface, but this Lazuli knows revisions 1 to %d",
                 backend.revision, LZ_REVISION);
  }
  const std::string_view name = backend.name == nullptr ? "" : backend.name;
  if (name.empty() || name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") != std::string_view::npos) {
    return invalid("its back end is called %s, but a name is lower-case letters, digits, '-' and '_'", quote(name));
  }
  std::vector<const char*> missing;
  const auto expect = [&](auto function, const char* field) {
    if (function == nullptr) missing.push_back(field);
  };
  expect(backend.count_devices, "count_devices");
  expect(backend.open, "open");
  expect(backend.close, "close");
  expect(backend.allocate, "allocate");
  expect(backend.release, "release");
  expect(backend.upload, "upload");
  expect(backend.download, "download");
  expect(backend.compile, "compile");
  expect(backend.discard, "discard");
  expect(backend.launch, "launch");
  expect(backend.wait, "wait");
  return missing.empty() ? absl::OkStatus() : invalid("its back end lacks %s", absl::StrJoin(missing, ", "));
}

std::vector<std::string> module_folders() {
  if (const char* const path = std::getenv("LAZULI_MODULE_PATH")) return absl::StrSplit(path, ':', absl::SkipEmpty());
  std::error_code ignored;
  const std::string beside = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  if (beside.empty() || beside == LAZULI_MODULE_FOLDER) return {LAZULI_MODULE_FOLDER};
  return {beside, LAZULI_MODULE_FOLDER};
}

}  // namespace

absl::StatusOr<const lz_backend*> load_library(const std::filesystem::path& path) {
  // dlopen would look for a bare file name in the system's folders.
  void* const library = dlopen((path.has_parent_path() ? path : "." / path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return error(absl::StatusCode::kUnavailable, "cannot load %s: %s", path.string(), dlerror());
  const auto entry = reinterpret_cast<decltype(&lazuli_backend)>(dlsym(library, "lazuli_backend"));
  const lz_backend* const backend = entry == nullptr ? nullptr : entry();
  if (backend == nullptr) return invalid("%s: it gives no back end through a function lazuli_backend", path.string());
  LZ_RETURN_IF_ERROR(within(path.string(), check_interface(*backend)));
  return backend;
}

absl::StatusOr<const lz_backend*> load_module(std::string_view name) {
  const std::string file = absl::StrFormat("lazuli-%s.so", name);
  const std::vector<std::string> folders = module_folders();
  for (const std::filesystem::path folder : folders) {
    std::error_code ignored;
    if (std::filesystem::exists(folder / file, ignored)) return load_library(folder / file);
  }
  return error(absl::StatusCode::kUnavailable, "there is no %s in [%s]; it is built only where its toolkit is found",
               file, absl::StrJoin(folders, ", "));
}

}  // namespace lazuli::plugin
