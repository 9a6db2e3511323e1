#include "lazuli/device/modules.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <dlfcn.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "lazuli/device/status.h"

namespace lazuli {
namespace {

std::vector<std::string> module_folders() {
  if (const char* const path = std::getenv("LAZULI_MODULE_PATH")) return absl::StrSplit(path, ':', absl::SkipEmpty());
  std::error_code ignored;
  const std::string beside = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  if (beside.empty() || beside == LAZULI_MODULE_FOLDER) return {LAZULI_MODULE_FOLDER};
  return {beside, LAZULI_MODULE_FOLDER};
}

}  // namespace

absl::StatusOr<std::filesystem::path> find_module(std::string_view name) {
  const std::string file = absl::StrFormat("lazuli-%s.so", name);
  const std::vector<std::string> folders = module_folders();
  for (const std::filesystem::path folder : folders) {
    std::error_code ignored;
    if (std::filesystem::exists(folder / file, ignored)) return folder / file;
  }
  return error(absl::StatusCode::kUnavailable, "there is no %s in [%s]; it is built only where its toolkit is found",
               file, absl::StrJoin(folders, ", "));
}

absl::StatusOr<void*> load_symbol(const std::filesystem::path& library, const char* symbol) {
  // dlopen would look for a bare file name in the system's folders.
  void* const handle = dlopen((library.has_parent_path() ? library : "." / library).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr)
    return error(absl::StatusCode::kUnavailable, "cannot load %s: %s", library.string(), dlerror());
  return dlsym(handle, symbol);
}

}  // namespace lazuli
