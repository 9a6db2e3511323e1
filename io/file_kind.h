// Telling what a file holds, so that a command does not write over something valuable.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "lazuli/device/tensor/array.h"

namespace lazuli {

/// What a path holds, as far as the start of the file tells.
enum class FileKind : uint8_t {
  kNothing,  ///< No regular file, or an empty one.
  kGraphDocument,
  kGraphWithWeights,  ///< A checkpoint is one too.
  kOnnxModel,
  kArrays,  ///< Those that Lazuli has written.
  kLog,
  kTrace,
  kSvg,
  kOther,
};

FileKind kind_of_file(const std::filesystem::path& path);
/// Whether Lazuli has written `path` with some of the names of `arrays`, as an earlier run of the same command would.
bool holds_earlier_arrays(const std::filesystem::path& path, const Arrays& arrays);

/// The other files that reading `path` reads: those with the weights of an ONNX model.
std::vector<std::string> files_behind(const std::filesystem::path& path);

}  // namespace lazuli
