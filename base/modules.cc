#include "lazuli/base/modules.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <dlfcn.h>

#include <cstdlib>
#include <span>
#include <string>
#include <vector>

#include "lazuli/base/status.h"

namespace lazuli {
namespace {

/// Where the dynamic linker looks for the libraries of the program or library that this code is part of. dlopen would
/// search there too, but not through a sanitizer, and it does not tell a missing file from one that cannot be loaded.
std::vector<std::string> library_folders() {
  Dl_info symbol;
  void* self = nullptr;
  Dl_serinfo sizes;
  if (dladdr1(reinterpret_cast<void*>(&library_folders), &symbol, &self, RTLD_DL_LINKMAP) == 0 ||
      dlinfo(self, RTLD_DI_SERINFOSIZE, &sizes) != 0)
    return {};
  std::vector<Dl_serinfo> room(sizes.dls_size / sizeof sizes + 1, sizes);
  if (dlinfo(self, RTLD_DI_SERINFO, room.data()) != 0) return {};
  std::vector<std::string> folders;
  const Dl_serpath* const paths = room[0].dls_serpath;
  for (const Dl_serpath& path : std::span(paths, sizes.dls_cnt)) {
    // A user's program may have an empty entry in its run path, which must not load code from the current folder.
    if (path.dls_name[0] == '/') folders.emplace_back(path.dls_name);
  }
  return folders;
}

std::vector<std::string> module_folders() {
  if (const char* const path = std::getenv("LAZULI_MODULE_PATH")) return absl::StrSplit(path, ':', absl::SkipEmpty());
  std::vector<std::string> folders = library_folders();
  std::error_code ignored;
  const std::string beside = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  if (!beside.empty()) folders.insert(folders.begin(), beside);
  return folders;
}

}  // namespace

absl::StatusOr<std::filesystem::path> find_module(std::string_view name) {
  const std::string file = formatted("lazuli-%s.so", name);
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
