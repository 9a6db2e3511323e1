#include "lazuli/backends/plugin/library.h"

#include <absl/strings/str_join.h>

#include <vector>

#include "lazuli/base/modules.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"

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

}  // namespace

absl::StatusOr<const lz_backend*> load_library(const std::filesystem::path& path) {
  LZ_ASSIGN_OR_RETURN(void* const symbol, load_symbol(path, "lazuli_backend"));
  const auto entry = reinterpret_cast<decltype(&lazuli_backend)>(symbol);
  const lz_backend* const backend = entry == nullptr ? nullptr : entry();
  if (backend == nullptr) return invalid("%s: it gives no back end through a function lazuli_backend", path.string());
  LZ_RETURN_IF_ERROR(within(path.string(), check_interface(*backend)));
  return backend;
}

absl::StatusOr<const lz_backend*> load_module(std::string_view name) {
  LZ_ASSIGN_OR_RETURN(const std::filesystem::path path, find_module(name));
  return load_library(path);
}

}  // namespace lazuli::plugin
