// What the library and lazuli-onnx.so pass to each other. The module has its own copy of our code and of Abseil's, so a
// Graph or a Status cannot cross; plain values can.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "lazuli/device/tensor/array.h"
#include "lazuli/io/graph_file.h"

namespace lazuli {

/// The number in this name has to go up whenever one of the types below changes.
inline constexpr const char* kOnnxModuleSymbol = "lazuli_onnx_4";

struct OnnxSource {
  std::string_view bytes;
  /// Empty for a model in memory.
  std::filesystem::path path;
  /// The FileBytes that has the bytes, or null. If that is mapped, large tensors are views of it.
  std::shared_ptr<const void> owner;
};

struct OnnxReply {
  /// An absl::StatusCode. Unless it is 0, `text` is the message.
  int code = 0;
  std::string text;
  Arrays arrays;
};

struct OnnxModule {
  /// Gives a graph document, and the values of its parameters.
  OnnxReply (*translate)(const OnnxSource& source, const LoadOptions& options);
  /// Gives the bytes of the model with `weights` in it, and those of them that it has no place for.
  OnnxReply (*write_back)(const OnnxSource& source, const Arrays& weights);
  /// Gives the paths of the files that hold its external weights, each followed by a zero byte.
  OnnxReply (*list_external_files)(const OnnxSource& source);
};

/// A model starts with the protobuf tag of its first field, ir_version.
inline bool looks_like_onnx(std::string_view bytes) { return bytes.starts_with('\x08'); }

/// Translates a model, in the module.
absl::StatusOr<Graph> import_onnx(const OnnxSource& source, const LoadOptions& options);
/// The files that hold the external weights of the model at `path`.
absl::StatusOr<std::vector<std::string>> external_files_of(const std::filesystem::path& path);

}  // namespace lazuli
