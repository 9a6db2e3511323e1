#include "lazuli/base/platform/libraries.h"

#include <dlfcn.h>

#include <span>

namespace lazuli::platform {
namespace {

/// The dynamic linker's search path for the program or library that this code is a part of. dlopen would search there
/// too, but not under a sanitizer, and it does not tell a missing file from one that cannot be loaded.
std::vector<std::string> linker_search_path() {
  Dl_info symbol;
  void* self = nullptr;
  if (dladdr1(reinterpret_cast<void*>(&linker_search_path), &symbol, &self, RTLD_DL_LINKMAP) == 0) return {};

  // The first call gives the size of a buffer. The second fills the buffer, which has to start with those sizes.
  Dl_serinfo sizes;
  if (dlinfo(self, RTLD_DI_SERINFOSIZE, &sizes) != 0) return {};
  std::vector<Dl_serinfo> buffer(sizes.dls_size / sizeof sizes + 1, sizes);
  if (dlinfo(self, RTLD_DI_SERINFO, buffer.data()) != 0) return {};

  std::vector<std::string> folders;
  const Dl_serpath* const paths = buffer[0].dls_serpath;
  for (const Dl_serpath& path : std::span(paths, sizes.dls_cnt)) {
    // A user's program may have an empty entry in its run path, which must not load code from the current folder.
    if (path.dls_name[0] == '/') folders.emplace_back(path.dls_name);
  }
  return folders;
}

}  // namespace

void* open_library(const std::filesystem::path& library, std::string& reason) {
  void* const handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) reason = dlerror();
  return handle;
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

std::vector<std::string> library_folders() {
  std::vector<std::string> folders = linker_search_path();
  std::error_code ignored;
  const std::string beside_program = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  if (!beside_program.empty()) folders.insert(folders.begin(), beside_program);
  return folders;
}

}  // namespace lazuli::platform
