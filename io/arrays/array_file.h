// The tensors of a safetensors, npz or npy file, as the file holds them.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "lazuli/base/file_bytes.h"
#include "lazuli/io/arrays/stored_tensor.h"

namespace lazuli {

/// A function for each tensor of a file. A tensor is unpacked only on demand, so one that nobody asks for may have a
/// type that we cannot read.
using TensorReaders = std::map<std::string, std::function<absl::StatusOr<StoredTensor>()>>;

/// Whether `bytes` start as a file of one of the three formats does.
bool looks_like_array_file(std::string_view bytes);

/// The tensors of a safetensors or npz file. They and their readers keep the file alive. Errors do not name the path.
absl::StatusOr<TensorReaders> find_tensors(const std::shared_ptr<const FileBytes>& file,
                                           Checksums checksums = Checksums::kVerify);
/// The one tensor of an npy file, which has passed check_stored. Errors start with the path.
absl::StatusOr<StoredTensor> open_npy(const std::filesystem::path& path,
                                      FileBytes::Access access = FileBytes::Access::kReadOnly);

}  // namespace lazuli
