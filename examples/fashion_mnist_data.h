// Reads Fashion-MNIST's gzipped IDX files.
#pragma once

#include <zlib.h>

#include <filesystem>
#include <memory>

#include "lazuli/lazuli.h"

namespace fashion_mnist {

inline constexpr int64_t kSide = 28;
inline constexpr int64_t kClasses = 10;

/// A header, then a byte for each element. `shape` may ask for only the first samples.
template <typename T>
absl::StatusOr<lazuli::Array> read_idx(const std::filesystem::path& path, int header_bytes,
                                       const lazuli::Shape& shape) {
  std::vector<uint8_t> bytes(header_bytes + shape.elements());
  const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (file == nullptr || gzread(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) {
    return lazuli::invalid("%s is missing or cut off", path.string());
  }
  return lazuli::Array::from(shape, std::vector<T>(bytes.begin() + header_bytes, bytes.end()));
}

/// "pixels" [samples, 784], from 0 to 255, and "label". The splits are "train" and "t10k".
inline absl::StatusOr<lazuli::Arrays> read_split(const std::filesystem::path& folder, const std::string& split,
                                                 int64_t samples) {
  lazuli::Arrays data;
  LZ_ASSIGN_OR_RETURN(data["pixels"],
                      read_idx<float>(folder / (split + "-images-idx3-ubyte.gz"), 16, {samples, kSide * kSide}));
  LZ_ASSIGN_OR_RETURN(data["label"], read_idx<int32_t>(folder / (split + "-labels-idx1-ubyte.gz"), 8, {samples}));
  return data;
}

}  // namespace fashion_mnist
