#include "lazuli/device/runtime/buffer_chunks.h"

#include <algorithm>

#include "lazuli/base/host_memory.h"
#include "lazuli/base/status.h"
#include "lazuli/device/runtime/backend.h"

namespace lazuli {
namespace {

/// Calls `move` with each chunk's address in `buffer`, and host memory of the chunk's size.
absl::Status for_each_chunk(const Buffer& buffer,
                            absl::FunctionRef<absl::Status(Queue&, Address, std::span<std::byte>)> move) {
  const int64_t bytes = buffer.type().bytes(buffer.batch());
  LZ_ASSIGN_OR_RETURN(const std::unique_ptr<Queue> queue, buffer.device().backend()->make_queue());
  LZ_ASSIGN_OR_RETURN(const HostMemory memory, allocate_host_memory(std::min(bytes, kChunkBytes)));
  for (int64_t offset = 0; offset < bytes; offset += kChunkBytes) {
    const std::span<std::byte> chunk(memory.get(), std::min(kChunkBytes, bytes - offset));
    LZ_RETURN_IF_ERROR(move(*queue, {buffer.memory(), offset}, chunk));
  }
  return queue->wait().status();
}

}  // namespace

absl::Status read_in_chunks(const Buffer& buffer, ChunkSink sink) {
  LZ_RETURN_IF_ERROR(buffer.check_readable());
  return for_each_chunk(buffer, [&](Queue& queue, Address address, std::span<std::byte> chunk) {
    LZ_RETURN_IF_ERROR(queue.download(chunk, address));
    return sink(chunk);
  });
}

absl::Status write_in_chunks(const Buffer& buffer, ChunkSource source) {
  LZ_RETURN_IF_ERROR(buffer.make_own());
  return for_each_chunk(buffer, [&](Queue& queue, Address address, std::span<std::byte> chunk) {
    LZ_RETURN_IF_ERROR(source(address.offset, chunk));
    return queue.upload(address, chunk);
  });
}

}  // namespace lazuli
