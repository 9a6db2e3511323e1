// Data files, put together byte by byte from the formats' own descriptions.
#pragma once

#include <zip.h>

#include <algorithm>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

template <typename T>
std::string bytes_of(const std::vector<T>& values, bool big_endian = false) {
  std::string bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
  for (auto at = bytes.begin(); big_endian && at != bytes.end(); at += sizeof(T)) std::reverse(at, at + sizeof(T));
  return bytes;
}

inline std::string npy(const char* descr, const char* shape, const std::string& data, const char* fortran = "False",
                       char version = 1) {
  const std::string header =
      absl::StrFormat("{'descr': %s, 'fortran_order': %s, 'shape': %s, }   \n", descr, fortran, shape);
  return std::string("\x93NUMPY") + version + '\0' + bytes_of<size_t>({header.size()}).substr(0, version == 1 ? 2 : 4) +
         header + data;
}

inline std::string safetensors(const std::string& header, const std::string& data) {
  return bytes_of<uint64_t>({header.size()}) + header + data;
}

inline std::filesystem::path write_npz(const Folder& folder, const std::map<std::string, std::string>& entries,
                                       int method) {
  std::filesystem::path path = folder / "data.npz";
  zip_t* const archive = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto& [name, bytes] : entries) {
    const auto index =
        zip_file_add(archive, (name + ".npy").c_str(), zip_source_buffer(archive, bytes.data(), bytes.size(), 0), 0);
    zip_set_file_compression(archive, index, method, 0);
  }
  REQUIRE(zip_close(archive) == 0);
  return path;
}

}  // namespace lazuli::testing
