#include "lazuli/base/modules.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "lazuli/base/platform/libraries.h"
#include "lazuli/base/status.h"

namespace lazuli {
namespace {

std::vector<std::string> module_folders() {
  const char* const path = std::getenv("LAZULI_MODULE_PATH");
  if (path == nullptr) return platform::library_folders();
  return absl::StrSplit(path, platform::kPathSeparator, absl::SkipEmpty());
}

}  // namespace

absl::StatusOr<std::filesystem::path> find_module(std::string_view name) {
  const std::string file = formatted("lazuli-%s%s", name, platform::kLibraryExtension);
  const std::vector<std::string> folders = module_folders();
  for (const std::filesystem::path folder : folders) {
    std::error_code ignored;
    if (std::filesystem::exists(folder / file, ignored)) return folder / file;
  }
  return error(absl::StatusCode::kUnavailable, "there is no %s in [%s]; it is built only where its toolkit is found",
               file, absl::StrJoin(folders, ", "));
}

absl::StatusOr<void*> load_symbol(const std::filesystem::path& library, const char* symbol) {
  // A bare file name would be looked for in the system's folders.
  const std::filesystem::path path = library.has_parent_path() ? library : "." / library;
  std::string reason;
  void* const handle = platform::open_library(path, reason);
  if (handle == nullptr) return error(absl::StatusCode::kUnavailable, "cannot load %s: %s", library.string(), reason);
  return platform::find_symbol(handle, symbol);
}

}  // namespace lazuli
