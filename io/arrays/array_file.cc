#include "lazuli/io/arrays/array_file.h"

#include "lazuli/base/status.h"
#include "lazuli/io/arrays/npy.h"
#include "lazuli/io/arrays/npz.h"
#include "lazuli/io/arrays/safetensors.h"
#include "lazuli/io/files/files.h"

namespace lazuli {

bool looks_like_array_file(std::string_view bytes) {
  return looks_like_npz(bytes) || looks_like_safetensors(bytes) || looks_like_npy(bytes);
}

absl::StatusOr<TensorReaders> find_tensors(const std::shared_ptr<const FileBytes>& file, Checksums checksums) {
  const std::string_view bytes = file->bytes();
  TensorReaders readers;
  if (looks_like_npz(bytes)) {
    LZ_ASSIGN_OR_RETURN(Npz opened, Npz::open(file));
    const auto npz = std::make_shared<Npz>(std::move(opened));
    for (const auto& [name, entry] : npz->entries()) readers[name] = std::bind_front(&Npz::read, npz, entry, checksums);
  } else if (looks_like_safetensors(bytes)) {
    LZ_ASSIGN_OR_RETURN(Safetensors parsed, parse_safetensors(bytes, checksums));
    for (auto& [name, tensor] : parsed.tensors) {
      tensor.owner = file;
      readers[name] = [found = tensor] { return found; };
    }
  } else if (looks_like_npy(bytes)) {
    return invalid("an npy file holds one tensor with no name, but a data file is safetensors or npz");
  } else if (!bytes.empty()) {
    return invalid("it is neither a safetensors nor an npz file");
  }
  return readers;
}

absl::StatusOr<StoredTensor> open_npy(const std::filesystem::path& path, FileBytes::Access access) {
  LZ_ASSIGN_OR_RETURN(const auto file, open_file_bytes(path, access));
  LZ_ASSIGN_OR_RETURN(StoredTensor tensor, within(path.string(), parse_npy(file->bytes())));
  LZ_RETURN_IF_ERROR(within(path.string(), check_stored(tensor)));
  tensor.owner = file;
  return tensor;
}

}  // namespace lazuli
