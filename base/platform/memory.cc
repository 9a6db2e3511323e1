#include "lazuli/base/platform/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

namespace lazuli::platform {

int64_t physical_memory_bytes() { return int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE); }

void* allocate_aligned(int64_t bytes, int64_t alignment) {
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, bytes) != 0) return nullptr;
  if (alignment == kHugePageBytes) madvise(memory, bytes / alignment * alignment, MADV_HUGEPAGE);
  return memory;
}

void free_aligned(void* memory) { std::free(memory); }

ProcessMemory ProcessMemory::now() {
  // The peak that getrusage reports would include that of the process that started this one.
  std::ifstream status("/proc/self/status");
  ProcessMemory memory;
  for (std::string line; std::getline(status, line);) {
    std::string key;
    double kibibytes = 0;
    std::istringstream(line) >> key >> kibibytes;
    if (key == "VmRSS:") memory.current = kibibytes * 1024;
    if (key == "VmHWM:") memory.peak = kibibytes * 1024;
  }
  return memory;
}

}  // namespace lazuli::platform
