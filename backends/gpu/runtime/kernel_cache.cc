// A file is named by a digest of the driver's identity and the source. Its first line is a checksum of its name and of
// the binary that follows. That is verified before loading, because drivers crash on binaries that are damaged.
#include "lazuli/backends/gpu/runtime/kernel_cache.h"

#include <xxhash.h>

#include <fstream>
#include <optional>
#include <sstream>

#include "lazuli/backends/gpu/runtime/cache_folder.h"
#include "lazuli/base/status.h"

namespace lazuli::gpu {
namespace {

std::string digest_of(const std::string& text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return formatted("%016x%016x", hash.high64, hash.low64);
}

std::string checksum_of(const std::filesystem::path& path, const std::string& binary) {
  return digest_of(path.filename().string() + binary);
}

std::optional<std::string> read_entry(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string checksum;
  std::ostringstream binary;
  if (!std::getline(file, checksum) || !(binary << file.rdbuf()) || checksum != checksum_of(path, binary.str()))
    return std::nullopt;
  return std::move(binary).str();
}

void write_entry(const std::filesystem::path& path, const Library& library) {
  const absl::StatusOr<std::string> binary = library.binary();
  if (binary.ok()) add_to_cache(path, checksum_of(path, *binary) + '\n' + *binary);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Library>> build_cached(Driver& driver, const std::string& source,
                                                      const std::filesystem::path& folder) {
  if (folder.empty()) return driver.build(source);
  const std::filesystem::path path =
      folder / formatted("%s.%s", digest_of(driver.traits().identity + '\0' + source), backend_name());
  if (const std::optional<std::string> binary = read_entry(path)) {
    absl::StatusOr<std::unique_ptr<Library>> loaded = driver.load(*binary);
    if (loaded.ok()) {
      mark_as_used(path);
      return loaded;
    }
  }
  LZ_ASSIGN_OR_RETURN(std::unique_ptr<Library> library, driver.build(source));
  write_entry(path, *library);
  return library;
}

}  // namespace lazuli::gpu
