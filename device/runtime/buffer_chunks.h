// Moving a buffer's bytes to and from the host in small chunks, so that no copy of a whole tensor is needed.
#pragma once

#include <absl/functional/function_ref.h>

#include <span>

#include "lazuli/device/runtime/buffer.h"

namespace lazuli {

/// Receives the next bytes of a tensor. A chunk always holds whole elements.
using ChunkSink = absl::FunctionRef<absl::Status(std::span<const std::byte> chunk)>;
/// Fills `chunk` with the bytes of a tensor from `offset` on.
using ChunkSource = absl::FunctionRef<absl::Status(int64_t offset, std::span<std::byte> chunk)>;

inline constexpr int64_t kChunkBytes = 256 << 10;

/// Both go through the buffer in order, and stop at the first error.
absl::Status read_in_chunks(const Buffer& buffer, ChunkSink sink);
absl::Status write_in_chunks(const Buffer& buffer, ChunkSource source);

}  // namespace lazuli
